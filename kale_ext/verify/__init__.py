"""Compares a pipeline's run with Run All in a real kernel."""
