"""A YAML file for each training recipe."""
