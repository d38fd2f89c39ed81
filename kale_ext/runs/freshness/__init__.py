"""The states that an editor shows on the cells. No notebook code runs here, and no value is loaded.

recorded_run.py    reads what a run recorded of its parts
cell_statuses.py   how far each cell got in the run
dependencies.py    what each part took in the run
matching.py        which part or cell of the run each of today's is
stale_cells.py     whether a cell's own statements have changed
staleness.py       which results no longer hold after edits
"""
