"""The lab's page: a server that hands each question to a `Lab` in another process."""
