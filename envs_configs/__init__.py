"""A YAML file for each env id."""
