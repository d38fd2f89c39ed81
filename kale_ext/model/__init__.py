"""The records that the other packages pass around: plain dataclasses, with no I/O.

Data moves one way, and each stage has its module. Read them in this order:

    document          A notebook's code cells, with what their tags say. Made by `notebook/`.
    plan              The steps and edges that users see, and the parts and jobs that run. By `analysis/`.
    task              The request to run one part, from the scheduler to a worker.
    manifest          The worker's answer: all that the part took and gave.
    namespace_state   The manifests above a part, folded into the variables that Run All would have there.
    run               The record of a whole run, with each step's status.

A pipeline must compute what "Restart and Run All" computes. The plan is only a good guess at what each part
needs, so the promise rests on one check: `NamespaceState.conflict` compares what a part took with what the
parts above it gave, and a part that took anything else runs again.

The other modules:

    diagnostic, errors   Problems in a notebook, which are returned; and wrong requests, which are raised.
    cache, traces        A cached result, and the files and environment that it depends on.
    resources            What a run may use, and what a job is given.
    history, report      Past runs: their variables, comparisons and profiles.
    editing              What the sidebar shows beside a cell, and the edits that it applies.
    code_references      The imports, names and strings that a cell mentions.
    pod, sweep           The records of Kubeflow tasks, and of hyperparameter sweeps.

Many of these records are stored in `.kale/` or sent as JSON, where a field's name is its key. Before you
rename a field, read "Changing a stored format" in `kale_ext/store/__init__.py`.
"""
