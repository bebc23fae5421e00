"""The trainer, what it learns from, and the runs that it writes."""
