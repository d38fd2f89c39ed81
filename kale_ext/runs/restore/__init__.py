"""Plans a restore, which brings a notebook's own kernel to the state after a cell. Nothing runs here.

plan.py          the cells, and the code that prepares the kernel for them
cached_parts.py  the steps that the kernel can load whole
effects.py       what the other code will do outside the kernel again

The kernel's side is in worker/restore/.
"""
