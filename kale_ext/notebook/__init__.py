"""Reading notebooks: the file, its tags and its settings."""
