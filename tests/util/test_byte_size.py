import pytest

from kale_ext.util.byte_size import format_size


@pytest.mark.parametrize(
    ("size", "decimal", "as_limit"),
    [
        (0, "0 bytes", "0 bytes"),
        (999.4, "999 bytes", "999 bytes"),
        (1000, "1KB", "1KB"),
        (123_456_789, "123.5MB", "123.5MB"),
        (1_500_000_000, "1.5GB", "1.5GB"),
        (2**31, "2.147GB", "2Gi"),
        (3 * 2**29, "1.611GB", "1.5Gi"),
        (1000 * 2**20, "1.049GB", "1000Mi"),
    ],
)
def test_sizes_are_decimal_unless_a_limit_is_exactly_binary(size, decimal, as_limit):
    assert format_size(size) == decimal
    assert format_size(size, binary_if_exact=True) == as_limit
