"""What libraries remember: sees a part change it, and repeats that change in other processes where it can.

usage.py         which packages a part may call
own_code.py      which packages the user's own modules may call
reachable.py     how each kind of object that a package leads to is looked into
comparing.py     what has changed in an object
memory.py        the objects of one package, and what they held when they were last looked at
hooks.py         what libraries hook into the shell and into Python itself
libraries.py     the memory of all packages, and which of their changes count
change_log.py    the changes that the notebook has made, and not a library's import
set_up.py        a statement that changed a library, in a form that another process can repeat
statements.py    which of a part's changes are such set-up
background.py    the threads and asyncio tasks that outlive a part
watcher.py       does all that for one part, and puts the result into its manifest

What an import changes does not count, because every process that imports gets the same. A change by one
quick statement with no outside effect is *set-up*: the statement is saved with the values that it reads, and
another process repeats it and checks the result. Any other change counts as a value that cannot be saved, so
the parts that need it run in the process that made it.
"""
