"""Static analysis: from a notebook's cells to a plan. Nothing here runs the user's code or touches a file.

`planner.plan_of` is the entry point. It runs these passes, in this order:

1. `walker` goes down the notebook and cuts it into parts and replayable statements (`replayable` says which
   statements qualify, `parameters` which declare a parameter). For each cell,
   - `ir/` lowers the source to a few kinds of operation, and
   - `dataflow/` interprets those on abstract values, and links each part to the parts that it depends on.
2. `metrics` gives each metric to the last step that writes it.
3. `ordering` adds the links that earlier runs have learned, and those that `prev:` tags declare.
4. `jobs` groups the parts that must share a process.
5. `edges` reduces the links to the steps and edges that users see; `edge_reasons` words them.
6. `checks` reports faults in the code; `name_suggestions` offers fixes for undefined names.

Two packages prepare a document for the planner: `includes/`, if it has `notebook:` cells, and `autosplit/`,
if it has no tags. The other entry points are:

- `incremental`: the same passes for a notebook that is being edited, resumed just above the edit.
- `statement_graph`: dependencies between single statements, for reports and diagnosis.
- `code_references`: the modules and files that code names, for pods.
- `parameter_edits`: writes new values into a parameters cell.

What calls into libraries do is data, in `kale_ext.libraries`.

pyflakes cannot replace the flow analysis: it takes `x` as defined after `if c: x = 1`, and does not know the
order in which functions are called. It supplies the `fails-if-reached` warnings, and a second opinion on
undefined names in the tests.
"""
