"""How a Dask run compares its workers' folders and environments with its own. No cluster is needed."""

from kale_ext.executors.dask.env_vars import digests_of, of_the_process
from kale_ext.executors.dask.file_sync.listing import listing


def test_a_listing_has_files_and_folders_and_does_not_enter_a_withheld_one(tmp_path):
    for name in ("data/rows.csv", "private/key"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("abc")
    found = listing(tmp_path, follow_links=False, opens=lambda folder, count: folder != "private")
    kinds = {path: (entry.kind, entry.size) for path, entry in found.items()}
    assert kinds == {"data": ("folder", 0), "data/rows.csv": ("file", 3), "private": ("withheld", 0)}


def test_only_variables_that_python_reads_by_itself_tell_two_processes_apart():
    def digest(**variables):
        return of_the_process(digests_of(variables))

    assert digest(TZ="UTC", TOKEN="a") == digest(TZ="UTC", TOKEN="b") != digest(TZ="CET", TOKEN="a")
