"""Reads and writes notebooks: the file, its tags and its settings. No code is analysed or run here.

A notebook is read in these stages:

    file_formats, percent   The file, as .ipynb or a percent script, to JSON, within `limits`.
    normalize               That JSON to one standard form, which the other modules call `content`.
    settings, tags          What the metadata and each cell's tags say; `references` reads `notebook:` cells.
    document                All of that to a `Document`, in which each cell has a role and a step.
    includes/               The cells of included notebooks, put in their places.

`edits/` works out changes to tags and cells, `executed` adds a run's outputs, and `saving` writes the file.
"""
