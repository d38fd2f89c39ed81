"""Running a notebook's plan, and reading its past runs."""
