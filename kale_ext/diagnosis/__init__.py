"""From evidence to root causes, by the rules in `rules/`."""
