"""What textgym keeps on disk: run folders, tensor files, hub files, their formats and migrations."""
