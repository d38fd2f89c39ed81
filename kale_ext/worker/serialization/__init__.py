"""Saves values as bytes and loads them again, so that objects that were shared are still shared.

`heap` is the way in. `graphs` and `pickler` write one segment, and the other modules hold the reducers for
one kind of object each. A reducer's functions need a name in `stable_names`.

A value that would not come back as it was is refused. `pickling_hooks` decides whose pickles are trusted;
the others are loaded in a `trial_process` and go through a `comparison`.

Each name that a later part needs is pickled as a *segment*. An object that already lives in another segment
is written as a pointer to it. So two steps can each give one list a new name, side by side, and a third step
still sees one list; and a model that keeps its training data does not store that data again. One pickle for
all names that share an object would make those steps run in a row.

A part fingerprints what it has loaded before and after it runs, in the same process, because one object need
not pickle to the same bytes in two. A changed segment is saved anew, with a *move* that says where each of
its objects went, and older pointers follow the move. Buffers of 1 MiB or more are blobs of their own, mapped
copy-on-write.
"""
