"""A run as one HTML file, which needs no script and no network."""
