"""Records what a part does outside its process, and holds a part that runs ahead before its first effect.

The rest of the worker uses `Tracer`. One `Recorder` keeps the record, and is fed in one of two ways:

- On Linux it lives in the worker's parent, the *monitor*, which is told of the system calls of the worker and
  of all below it: `monitor.py`, `seccomp.py`, `call_table.py` and `system_calls.py`.
- Elsewhere it lives in the worker, and is fed by Python's audit events and by wrappers of known native
  calls: `audit_events.py` and `native_io.py`. What these cannot see counts as `Traces.unwatched`.
"""
