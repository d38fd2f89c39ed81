"""The workers' environment variables, as the cache sees them."""

from kale_ext.executors.dask.env_vars import as_packages, count_as_modules, digests_of
from kale_ext.model.traces import Traces


def test_a_part_that_reads_no_variable_depends_on_its_workers_time_zone_and_not_on_its_job():
    traces = Traces()
    count_as_modules(traces)

    def recorded(**environment):
        return [as_packages(digests_of(environment))[name] for name in traces.modules]

    assert recorded(TZ="JST-9") != recorded()
    assert recorded(SLURM_JOB_ID="1") == recorded(SLURM_JOB_ID="2")
