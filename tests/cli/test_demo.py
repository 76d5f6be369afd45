import re

import pytest

from pslearn.cli import _demo


@pytest.mark.filterwarnings("error")
def test_the_demo_shows_partial_labels_between_full_labels_and_the_workarounds(capsys):
    _demo.run()
    text = capsys.readouterr().out
    full, partial, *workarounds = map(float, re.findall(r" (\d+\.\d)% +\d+\.\d%", text))
    assert full > partial > max(workarounds) + 2
    assert text.isascii()
