"""What is kept on disk: blobs, manifests, run records and lessons."""
