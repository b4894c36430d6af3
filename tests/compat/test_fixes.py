"""The failures whose fixes take long to apply."""

import pytest
from support.failures import SLOW, is_mended_as_printed


@pytest.mark.parametrize("name", SLOW)
def test_the_printed_fix_works(own_root, name):
    is_mended_as_printed(own_root, SLOW[name])
