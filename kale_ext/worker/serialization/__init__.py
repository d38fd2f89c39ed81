"""How values become bytes and come back, with all that they share still shared."""
