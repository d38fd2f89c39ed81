"""Proposes tags for a notebook that has none.

`propose.propose` is the entry point. In this order, `shared_cells` picks out the imports, functions and
parameters cells, with `setup_code` to tell set-up from work; `metrics` picks the variables that look like
results; `propose` cuts the other cells into steps; and `naming` names the steps.
"""
