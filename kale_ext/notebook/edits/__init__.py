"""Changes to a notebook's tags and cells, as the sidebar and `split` make them."""
