"""Built-in comparisons, for `textgym compare`."""
