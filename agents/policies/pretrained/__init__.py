"""What it takes to run a model from transformers as a policy."""
