"""Where examples come from: readers, named sets, caches and image features."""
