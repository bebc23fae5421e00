"""Sizes past which input is refused; each lies well above real use."""

MAX_WORDS = 20_000  # in one prompt, reference or completion
MAX_REFERENCES = 1_000  # of one example
MAX_ENVS = 1 << 20
