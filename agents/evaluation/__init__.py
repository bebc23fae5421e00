"""Measure policies: statistics, reports and studies."""
