"""What libraries remember: sees a part change it, and repeats that change in other processes where it can.

usage.py         which packages a part may call
reachable.py     the objects that a package's modules lead to
memory.py        what those objects held when they were last looked at, and so what has changed
set_up.py        a statement that changed a library, in a form that another process can repeat
background.py    the threads and asyncio tasks that outlive a part
watcher.py       does all that for one part, and puts the result into its manifest
"""
