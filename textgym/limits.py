"""Sizes past which input is refused; each lies well above real use."""

MAX_WORDS = 20_000  # in one prompt, reference or completion
MAX_REFERENCES = 1_000  # of one example
MAX_VOCABULARY = 1 << 22
MAX_ENVS = 1 << 20
MAX_OBSERVED_WORDS = 1 << 28  # in all the rows of a vector env
MAX_TRANSPORT_WORDS = 4_000  # in a completion or a reference
MAX_TRANSPORT_COSTS = 1 << 31  # pairs of words, in all rows
MAX_YAML_BYTES = 1 << 20
MAX_RUN_CONFIG_BYTES = 1 << 28  # it holds any records that were given as a list
