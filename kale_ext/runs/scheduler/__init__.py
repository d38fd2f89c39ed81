"""Decides when each part of a plan runs, and checks every result against notebook order."""
