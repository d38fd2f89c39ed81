"""Abstract interpretation of the IR, down the notebook, to find what each part takes from the others.

What runs the operations:

- `interpreter`: names, containers and control flow. `reachability` says whether code is sure to run.
- `functions`: definitions and calls. Its `CallInterpreter.run_statement` is the entry point.
- `library_calls`: a call into a library, as the library table describes it.
- `import_effects`: imports and magics.

What they read and change, all of it reached through `state.AbstractState`:

- `abstract_values`: objects, and which may point to which.
- `bindings`: the global names. A read links the current part to the part that bound or mutated the value.
- `side_effects`: process state, random generators, files and barriers, which link parts too.
- `undo_log`: rolls all of that back, so that analysis can resume above an edit.

The result is a `usage.PartUsage` for each part.

The notebook's own functions are interpreted too, so analysis knows which names may share an object and which
part changed that object last. An unknown call may change all that it is given.

Code that changes an earlier part's abstract values must go through `undo_log`, or analysis that resumes
above an edit would keep the change. Only the sidebar resumes: runs and packages always analyse afresh.
"""
