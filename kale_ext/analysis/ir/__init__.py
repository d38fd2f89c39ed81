"""What one cell says on its own, in a small language of operations."""
