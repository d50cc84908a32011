"""The four rules on plain tensors, against closed forms."""

import math

import pytest
import torch
from helpers import rms, rows
from torch import nn

from companion.networks import seeded
from mlpinit_core import rules


@pytest.mark.parametrize("inputs", [1, 3, 20])
def test_the_deviation_of_t_on_the_unit_cube(inputs):
    x = rows(2000, inputs)[0]
    expected = {rules.paper: 8.41 / inputs / math.sqrt(6), rules.hyperplane: 1.45}
    for rule, deviation in expected.items():
        t = nn.functional.linear(x, *rule(inputs, 2000, seeded(0)))
        assert rms(t) == pytest.approx(deviation, rel=0.03)


def test_on_the_unit_cube_the_pre_analysis_gives_the_papers_length():
    weight, _ = rules.paper_data(rows(100_000)[0], 5, seeded(0))
    assert weight.norm(dim=1).numpy() == pytest.approx(8.41 / 3, rel=0.01)


def test_each_anchored_unit_passes_through_a_row_at_the_target_deviation():
    x = rows()[0] * torch.tensor([1e-3, 1, 1e3]) + 7
    t = nn.functional.linear(x, *rules.anchored(x, 40, seeded(0)))
    assert t.abs().amin(0).max() < 1e-9
    assert t.square().mean(0).sqrt().numpy() == pytest.approx(1.45)
