"""Words, ids and the ways between them."""
