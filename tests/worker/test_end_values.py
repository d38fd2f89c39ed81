"""Which of a step's unread values are copied."""

import pytest

from kale_ext import Pipeline
from kale_ext.store.project import ProjectStore
from kale_ext.store.unsaved_variables import copy_of
from kale_ext.store.variables import SavedVariables
from support.notebooks import write_notebook

COPIED = {
    "frame": "pd.DataFrame({'s': ['a'], 't': pd.to_datetime(['2025-01-02'], utc=True), 'x': [0.5]})",
    "grouped": "frame.astype({'s': 'category'}).groupby(['s', 't']).x.agg(['sum', 'size'])",
    "series": "pd.Series([1, None], dtype='Int64', index=pd.period_range('2025-01', periods=2, freq='M'))",
    "daily": "pd.DataFrame({'b': pd.cut([1, 2], 2)}, index=pd.date_range('2025-01-01', periods=2))",
    "polar": "pl.DataFrame({'a': [1]})",
    "array": "np.arange(6).reshape(2, 3).T",
    "rows": "[{'day': datetime.date(2025, 1, 2), 'n': np.float32(1), 'city': 'Oslo'}]",
    "summary": "'Revenue rose by 4%'",
}
NOT_COPIED = {
    "own": "[type('Own', (), {})()]",
    "pw": "'correct horse'",
    "key": "'f3Xq9ZpL2mN8vB4cK7dR'",
    "raw": """'{"password": "correct horse"}'""",
}


@pytest.mark.slow
def test_data_is_copied_and_other_objects_and_credentials_are_not(tmp_path):
    code = "\n".join(f"{name} = {source}" for name, source in (COPIED | NOT_COPIED).items())
    imports = "import datetime, numpy as np, pandas as pd, polars as pl"
    notebook = write_notebook(
        tmp_path, f"--- imports\n{imports}\n--- step:only\n{code}\nopen('f', 'w').close()"
    )
    saved = SavedVariables.of(ProjectStore(notebook), Pipeline.open(notebook).run())
    assert [name for name in COPIED | NOT_COPIED if copy_of(saved, name)] == list(COPIED)
