"""Keeps secrets out of all that is stored or shown.

`names.py` and `patterns.py` tell a secret by its name or its form. `secrets.py` has those that a process
knows, and `sources.py` finds them in the environment and in `.env` files. `search.py` looks for each of
their `forms.py`. Masking leaves a *hole* (`holes.py`), which says where its secret came from. So a saved
value, or the output in the user's own notebook, can be made whole again from that source.
By `fingerprints.py`, the reader of a running step's log masks the secrets that only the worker knows.

`credential_search.py` answers another question: whether a file that is to be handed to others has any secret.

Bytes are masked on their way to the store, and no value is tracked through the notebook's code. So a token is
found inside any client, frame or closure, whichever library made it. A hole is as long as its secret, which
keeps a pickle and a log's offsets valid. A blob whose hole cannot be filled counts as lost, and its part runs
again.
"""
