"""Checking typed parameter values and settings over RPC."""

from server.notebooks import notebook


def with_parameters(source):
    return notebook(("pipeline-parameters", source), ("step:a", "pass"))


async def test_a_typed_value_counts_until_the_notebook_s_own_is_edited(rpc):
    async def check(source, **values):
        return await rpc.result("check_values", notebook=with_parameters(source), values=values)

    typed = {"n": "4", "sizes": "[1,", "api_token": "abc", "gone": "1"}
    first = await check(
        f"n = {2**60}\nsizes = [1]\napi_token = ''", **{name: {"text": text} for name, text in typed.items()}
    )
    assert {name: (each["value"], each["is_secret"]) for name, each in first.items()} == {
        "n": (4, False),
        "sizes": (None, False),
        "api_token": ("abc", True),
    }
    assert "takes a list" in first["sizes"]["problem"]

    n = {"text": "4", "replaces": first["n"]["replaces"]}
    for source, is_outdated in {
        f"other = 2\nn = {2**60}  # moved": False,
        f"n = {2**60 + 1}": True,  # JavaScript would take the two for equal.
        f"n = {2**60}.0": True,
    }.items():
        assert (await check(source, n=n))["n"]["is_outdated"] is is_outdated, source


async def test_settings_are_checked_with_the_files_beside_the_notebook(rpc, root):
    (root / "rows.csv").write_text("1")
    found = [
        await rpc.result("check_settings", path="sums.ipynb", notebook_metadata_overrides={"files": [name]})
        for name in ("*.csv", "*.txt")
    ]
    message = "'*.txt' in the 'files' setting matches no file."
    assert found == [[], [{"setting": "files", "message": message, "severity": "error"}]]
