"""The RPC methods, one module for each feature. `common.py` holds only what several features share.

To add a method:

1. Write a model of its parameters, derived from `Params`, with a description on each field. Write a result
   model too, derived from `Result`, unless the method returns an existing record.
2. Write a function of `workspace` and `params`. Its annotations and docstring become its OpenRPC entry. Pass
   every path through the workspace, which keeps the path within the server root.
3. Enter the function in `server/method_table.py`, with the action that a caller must be allowed.
4. Run `make protocol`.

A plain function runs in a thread. An `async` one runs on the event loop and must not block: it uses
`workspace.in_thread` for short work, and `workspace.in_slow_thread` for work that may take minutes.
With `in_analysis_process=True`, the function's workspace has the root but no runs or sweeps. With
`tells_more_with_execute=True`, `workspace.may_execute` is set if the caller has that permission; use that
where an answer could confirm a guess of a secret.

A new run option needs no change here: `@with_run_options` gives the methods each field of `RunOptions`, and
keeps an option whose type includes `Path` within the server root.
"""
