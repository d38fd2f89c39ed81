"""`notebook:` cells, which include another notebook as a sub-pipeline."""
