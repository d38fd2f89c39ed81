"""Keeps secrets out of all that is stored or shown.

`names.py` and `patterns.py` tell a secret by its name or its form. `secrets.py` has those that a process
knows, and `sources.py` finds them in the environment and in `.env` files. `search.py` looks for each of
their `forms.py`. Masking leaves a *hole* (`holes.py`), which says where its secret came from. So a saved
value, or the output in the user's own notebook, can be made whole again from that source.

`credential_search.py` answers another question: whether a file that is to be handed to others has any secret.
"""
