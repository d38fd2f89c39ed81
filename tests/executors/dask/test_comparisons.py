"""How a Dask run compares its workers' folders and environments with its own. No cluster is needed."""

from kale_ext.executors.dask.env_vars import as_packages, digests_of, of_the_process
from kale_ext.executors.dask.file_sync.listing import listing
from kale_ext.store.trust.signing import KEY_VARIABLE


def test_a_listing_has_files_and_folders_and_does_not_enter_a_withheld_one(tmp_path):
    for name in ("data/rows.csv", "private/key"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("abc")
    found = listing(tmp_path, opens=lambda folder, count: folder != "private")
    kinds = {path: (entry.kind, entry.size) for path, entry in found.items()}
    assert kinds == {"data": ("folder", 0), "data/rows.csv": ("file", 3), "private": ("withheld", 0)}


def test_only_variables_that_python_reads_by_itself_tell_two_processes_apart():
    def digest(**variables):
        return of_the_process(digests_of(variables))

    assert digest(TZ="UTC", TOKEN="a") == digest(TZ="UTC", TOKEN="b") != digest(TZ="CET", TOKEN="a")


def test_what_is_stored_of_a_workers_variables_depends_on_the_users_key(tmp_path, monkeypatch):
    def stored(user):
        monkeypatch.setenv(KEY_VARIABLE, str(tmp_path / user))
        digests = digests_of({"TOKEN": "hunter2", "TZ": "UTC"})
        return {*as_packages(digests).values(), of_the_process(digests)}

    assert stored("ada") == stored("ada")
    assert stored("ada").isdisjoint(stored("bob"))
