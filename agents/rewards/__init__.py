"""Reward terms that run a neural model. `textgym.rewards` finds them by name, so that it needs no torch."""
