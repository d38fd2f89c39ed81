"""Decides which packages, modules and files each pod is given. No code of the notebook is run for this.

`builder.py` is the entry point: it takes the tasks of `compiler/tasks.py`, and returns a `PodBundle`.

- `job_code.py` finds the code that a part may run. The rest starts from that code.
- `package_pins.py` pins what the kernel has installed, and `needed_packages.py` picks what a job needs.
- `file_discovery.py` finds the files that a part may open. It looks them up with `project_files.py`, and
  leaves out the pipeline's own outputs with `generated_files.py`.
- `file_archive.py` packs those files, as far as they fit. `confidential_files.py` says which must stay out,
  with `git_ignore.py` and `known_secrets.py`.
- `folder_survey.py` notes what else is there, so that a pod stops if it looks for any of it.
- `warnings.py` tells what a pod will lack, and which tasks Kubeflow must not cache.
"""
