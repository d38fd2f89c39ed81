"""What is known of third-party libraries and of IPython's magics, as data."""
