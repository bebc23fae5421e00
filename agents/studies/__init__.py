"""Comparing recipes over seeds."""
