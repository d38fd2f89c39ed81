"""Running a notebook's plan, and reading its past runs.

A run goes through these modules in order:

    project_options.py    adds the project's defaults to the options
    planned_notebook.py   reads and analyses the notebook, and makes a `RunRequest` (request.py, options.py)
    engine.py             the chosen engine gives a runner for that request
    run.py                saves the record, takes the run lock, and calls the runner
    preflight.py          selects the parts (selection.py), and sets up the resource pool and the cache
    scheduler/            starts parts on an executor, and checks their results
    cache/                finds earlier results, and says why one cannot be used
    recorder.py           keeps the run's record up to date
    output_writer.py      writes the executed notebook or the report that output_target.py names

history.py and compare.py read the runs that have ended. freshness/ compares a run with the edited notebook.
outputs/ reads what a front end shows of a run, and logs/ what its steps print. export.py writes a run's
variable to a file, and reader_report.py its report. remake.py recomputes a value that was not saved.

backfill.py makes one run for each of several values. restore/ and debugging/ use a run's cache in a kernel
that saves nothing.
"""
