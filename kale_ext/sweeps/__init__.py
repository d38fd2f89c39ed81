"""Searches over a pipeline's parameters: what to try, running the trials, and the views of them."""
