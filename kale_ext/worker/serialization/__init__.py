"""Saves values as bytes and loads them again, so that objects that were shared are still shared.

`heap` is the way in. `graphs` and `pickler` write one segment, and the other modules hold the reducers for
one kind of object each. A reducer's functions need a name in `stable_names`.

A value that would not come back as it was is refused. `pickling_hooks` decides whose pickles are trusted;
the others are loaded in a `trial_process` and go through a `comparison`.
"""
