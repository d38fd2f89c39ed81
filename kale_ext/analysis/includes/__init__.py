"""Analysis of a notebook that includes others through `notebook:` cells, which the code calls references.

`kale_ext.notebook.includes` has already put the included cells in place. Before planning, `parameters` gives
each parameter the outermost notebook's value, and `order` moves a reference below one whose variables it
takes. After planning, `shadowing` warns of names that one notebook hides from another, and `diagnostics`
says which notebook each diagnostic is about.
"""
