"""What a pipeline of several notebooks needs beyond their cells in a row."""
