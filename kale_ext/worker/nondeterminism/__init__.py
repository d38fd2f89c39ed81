"""Finds the code whose result differs from run to run: by the clock, fresh identifiers or unseeded draws.

Such code is never reused. What depends on it is, if it gets the same values.

wrappers.py           tells of each call that reads a clock or entropy
watch.py              decides whether such a call counts, by who made it
generator_objects.py  the generators whose use shows only after they are made
module_clocks.py      what the user's modules do with their readings, and what they read on import
kept_logs.py          whether a logged reading is only shown, or goes to a file
temporary_names.py    the random names of temporary files, in saved values and written files
code_search.py        the readings that raise no event, found in the code that may run
helpers.py            the same watch in forked and spawned helper processes
part_watch.py         what the part runner uses of all this
"""
