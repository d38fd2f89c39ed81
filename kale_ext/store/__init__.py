"""The project store: the `.kale/` folder beside a notebook, which holds all that its runs leave behind.

The notebooks of one folder share a store. `location.py` finds it, also when the folder is read-only, and
`privacy.py` closes it to other users. `gc.py` frees space in it, also when `upkeep.py` finds it over its
budget. Each file has one module that knows its name:

    .kale/
        blobs/DIGEST                     blobs.py          Saved values, each stored once
        notebooks.json, notebooks.lock   identity/         Which file each NOTEBOOK below stands for
        runs/ID/
            run.json                     project.py        RunRecord
            label.json                   run_labels.py     The user's name and pin for the run
            groundwork.json              project.py        PlanSnapshot; variables.py reads it
            prose.json                   project.py        The Markdown, for a reader's report
            packages.json                project.py        The versions of the packages that the run used
            lock                         project.py        Held while the run goes on
            unwritten-ERRNO              project.py        Left if run.json could not be saved
            seals                        trust/run_signatures.py
            NNN-PART[.N]/                attempt.py        One attempt at the part at position NNN
                stdout.log, stderr.log   logs.py           All that the part printed
                holes.jsonl              masked_logs.py    Where secrets are masked in the logs
                fingerprints.jsonl       log_fingerprints.py  Keyed digests of the worker's secrets
                outputs.jsonl            cell_outputs.py   Rich outputs, with their places in the logs
                in-turn                  attempt.py        Says that the outputs may be shown in the notebook
                withdrawn                attempt.py        Says that the attempt does not count
                profile.jsonl            timings.py        Statements' time and memory; values' first rows
                end-values               end_values.py     Small values that no later part reads
                failure.json, scene.json attempt.py        A failure, and its crash context
                manifest.json            attempt.py        Manifest; written last
        cache/NOTEBOOK/PART/NAME/        cache_entries.py  entry.json (CacheEntry), with logs and outputs
            output-DIGEST                runs/cache/output_files.py  A copy of a file that the part wrote
        cache/NOTEBOOK/statements/CODE/  statement_entries.py  The saved executions of a slow statement
        installed.json                   installed_contents.py  Digests of the installed packages' content
        lessons/NOTEBOOK.json            project.py        Learned dependencies
        sweeps/ID/                       sweeps.py         sweep.json (SweepRecord), points-NNNN.json, lock
        underway/NOTEBOOK/               run_lock.py       The run lock, and a marker for each unfinished run
        upkeep                           upkeep.py         Held while the store is shrunk to its budget
        store-id                         remote.py         This store's name within a remote store

NOTEBOOK is the key of a notebook's history, which stays the same when the notebook is renamed.

Other packages add files of their own: compiled pipelines, `dask/`, `slurm/` and `verify/` at the top, and
`engine.log` and `report.html` in a run's folder. attempt.py names a few more files, by which a running part
and the scheduler signal each other.

A *remote store* (`remote.py`) is another thing: a shared folder or a bucket that holds the blobs of a run on
several machines. A record's `store` field names that one.

Loading a value runs code, so results count only if this user signed them: see `trust/`, and
`sign_existing.py` for `kale-ext trust`.

Changing a stored format
------------------------
What an earlier release wrote must still open; tests/store/test_released_store.py checks that. Records are
dataclasses, which `util/json_codec.py` converts. It ignores unknown keys, and gives missing fields their
defaults.

- To add a field, give it a default. The format number stays.
- To rename a field, keep its key with `field(metadata=stored_as("old_name"))`. The format number stays. RPC
  results do not go by `stored_as`, so the fields of a record that is also one, as RunRecord is, keep their
  names.
- If an old record needs more than a default, migrate it in memory, where it is read, as
  `project._add_step_kinds` does. Do not rewrite old files: their signatures cover their bytes.
- If an earlier release would misread the new form, raise the record's `..._FORMAT` number as well, and
  migrate by the number. A release refuses the record of a run or a sweep whose number is higher than its
  own. A cache entry with any other number is just a miss, and needs no migration. The numbers in the other
  files are not checked, so raise RUN_FORMAT too for a change to a run's manifests or its snapshot.
"""
