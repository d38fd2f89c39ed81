"""Helpers that know nothing of notebooks or pipelines."""
