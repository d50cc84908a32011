"""What we print must print where the terminal's encoding is not UTF-8."""

import pytest
from helpers import python, rows, stack
from torch import nn

from mlpinit_core import diagnose, initialize
from mlpinit_lab import compare, fit

X, Y = rows()


def network():
    return stack(3, 4, 1, nn.Tanh).double()


@pytest.mark.parametrize(
    "call",
    [
        lambda: initialize(network(), x=X, y=Y),
        lambda: diagnose(network(), 100 * X, 1000 + Y),
        lambda: fit(network(), X, Y),
        lambda: compare(network, X, Y, seeds=2, steps=2),
        lambda: compare(network, X, Y, seeds=2, steps=2, loss=lambda output, y: output - y - 9),
    ],
    ids=["initialize", "diagnose", "fit", "compare", "compare by differences"],
)
def test_a_report_is_ascii(call):
    assert str(call()).isascii()


VERDICTS = """
from companion import runner
runner.reproduce = runner._update_summaries = lambda *_: None
runner.main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "gbk"])
def test_the_runner_prints_its_verdicts(encoding):
    to_file = f"import os, sys; sys.stdout = open(os.devnull, 'w', encoding={encoding!r})"
    result = python("-c", to_file + VERDICTS)
    assert result.returncode == 0, result.stderr
