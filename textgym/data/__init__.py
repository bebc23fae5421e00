"""Where examples come from, and the files that textgym keeps."""
