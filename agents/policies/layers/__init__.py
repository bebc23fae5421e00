"""Layers that several policies share."""
