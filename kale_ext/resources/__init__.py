"""Quantities, expressions, scopes and the requests of groups. Nothing here does I/O."""
