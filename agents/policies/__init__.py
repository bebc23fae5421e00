"""Models that choose the next word."""
