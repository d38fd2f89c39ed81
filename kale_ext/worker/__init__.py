"""Runs parts inside the user's Python. It starts fast, and imports little."""
