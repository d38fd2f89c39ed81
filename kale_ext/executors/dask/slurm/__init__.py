"""A Dask cluster whose scheduler is in this process, and whose workers are Slurm jobs.

    settings      A named cluster in the user's Dask configuration, raised to what the steps need.
    job_script    The script of one job, which dask-jobqueue writes.
    commands      sbatch, squeue and scancel.
    demand        How many workers the Dask scheduler's tasks can use.
    jobs          Submits and cancels jobs to match, and knows what became of each.
    messages      What the user is told of a job.
    start         Puts these together.

dask-jobqueue's `SLURMCluster.adapt` is not used. It counts seconds of work and ignores the resources that
tasks ask for, never learns of a job that died before its worker joined, and only logs a refusal.
"""
