"""From a policy to text: one sampling loop, and beam search."""
