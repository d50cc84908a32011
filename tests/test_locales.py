"""What we print must print where the terminal's encoding is not UTF-8."""

import io
import signal
import sys

import pytest
from helpers import rows, stack
from torch import nn

from companion import runner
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
@pytest.mark.usefixtures("short_fits")
def test_a_report_is_ascii(call):
    assert str(call()).isascii()


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "gbk"])
def test_the_runner_prints_its_verdicts(encoding, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "argv", ["runner"])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for writer in ("reproduce", "_update_summaries"):
        monkeypatch.setattr(runner, writer, lambda *_: None)
    runner.main()
    assert b"This holds." in terminal.buffer.getvalue()
