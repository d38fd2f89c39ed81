"""A run's report as one HTML file, which needs no script and no network.

Each section has a module, which decides what to show and where, and a template of the same name in
`templates/`, which holds the markup and the wording. `page.py` puts the sections together.
"""
