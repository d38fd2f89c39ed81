"""Which earlier results a run may use, and why it may not use the others."""
