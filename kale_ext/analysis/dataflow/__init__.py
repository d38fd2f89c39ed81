"""Follows the cells' operations down the notebook, to find what each part takes from the others."""
