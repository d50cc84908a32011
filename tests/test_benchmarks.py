"""`make benchmark` and its page."""

import re

import pytest

from benchmarks.__main__ import tables
from benchmarks.markdown import write_table
from companion.paths import MEASUREMENTS


def test_every_table_has_its_place_on_the_page():
    page = MEASUREMENTS.read_text(encoding="utf-8")
    found = dict(re.findall(r"<!-- (\w+) -->(.*?)<!-- /\1 -->", page, re.DOTALL))
    assert found.keys() == tables("cpu").keys()
    assert "|---" in found["targets"] and "Measured on" in found["targets"]


def test_a_table_rewrites_only_its_own_place(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("A\n<!-- a -->\nold\n<!-- /a -->\nB\n<!-- b -->\nkept\n<!-- /b -->\n")
    write_table(page, "a", ["new"])
    expected = "A\n<!-- a -->\nnew\n\n<!-- /a -->\nB\n<!-- b -->\nkept\n<!-- /b -->\n"
    assert page.read_text() == expected
    with pytest.raises(ValueError, match="no place"):
        write_table(page, "c", ["new"])
    assert page.read_text() == expected
