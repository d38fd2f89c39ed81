"""What the worker records about a part that failed."""
