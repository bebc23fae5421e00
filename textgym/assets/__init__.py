"""The built-in prior, its word verdicts and its openings."""
