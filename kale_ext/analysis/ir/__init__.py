"""The intermediate representation (IR): each cell, on its own, lowered to a few kinds of operation.

`cell.lower_cell` is the entry point, and caches its result by the cell's source. It runs, in this order:

1. `parse`: source to syntax tree, with IPython's syntax translated.
2. `deep_code`: makes opaque code of the branches that are too deep to recurse through.
3. `lower_statements`, on top of `lower_expressions` and `lower_magics`: tree to the operations in `ops`.
   Meanwhile `scopes` tells local names from global ones.
"""
