import pytest
from IPython.core.inputtransformer2 import TransformerManager

from kale_ext.libraries.magics import with_lines_kept


@pytest.mark.parametrize(
    "above",
    ["!echo one", "!echo \\\n  one \\\n  two", "said = !echo \\\n  one\n%time \\\n  1", "x = 1 + \\\n  2"],
)
def test_the_code_below_a_continued_line_keeps_its_number(above):
    source = f"{above}\nlast = 1"
    python = with_lines_kept(source, TransformerManager().transform_cell(source))
    assert python.splitlines().index("last = 1") == source.splitlines().index("last = 1")


def test_a_cell_magic_is_not_padded():
    source = "%%bash\necho \\\n  one"
    python = TransformerManager().transform_cell(source)
    assert with_lines_kept(source, python) == python
