"""Notes what a part takes from outside the notebook, so that the cache can tell when that changes."""
