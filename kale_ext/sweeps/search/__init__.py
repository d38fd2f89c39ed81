"""Search spaces, and the algorithms that choose the next point in one."""
