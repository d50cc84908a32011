import numba
import numpy as np
import pytest
import torch
from helpers import python
from test_training import UNITS

from mlpinit_lab.training.compiled import products, vectors
from mlpinit_lab.training.compiled.formulas import activate
from mlpinit_lab.training.networks import read_nonlinearity


@numba.njit
def call_activate(values, slopes, kind, leak):
    activate(values, slopes, kind, leak)


def value_and_slope(module, t):
    values = t.numpy().copy()
    slopes = np.full_like(values, np.nan)
    kind, leak = read_nonlinearity(module)
    call_activate(values, slopes, int(kind), values.dtype.type(leak))
    return torch.from_numpy(values), torch.from_numpy(slopes)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", UNITS)
def test_each_formula_is_pytorchs_over_its_whole_range(name, dtype):
    module = UNITS[name]()
    t = (torch.arange(-2008, 2008, dtype=dtype) * 0.003).sinh()  # 251 vectors: some are left over
    exact = t.double().clone().requires_grad_()
    expected = module(exact)
    (slope,) = torch.autograd.grad(expected.sum(), exact)
    found = [each.double() for each in value_and_slope(module, t)]
    rounding = torch.finfo(dtype).eps
    # A gate's rounding is multiplied by t, and in GELU's slope by up to t³/5.
    assert ((found[0] - expected).abs() <= 4 * rounding * (1 + t.abs())).all()
    assert ((found[1] - slope).abs() <= 100 * rounding).all()


def test_tanh_keeps_the_digits_of_a_vanishing_signal():
    t = torch.logspace(-30, 0, 7 * vectors.LANES)
    values, _ = value_and_slope(torch.nn.Tanh(), t)
    torch.testing.assert_close(values, t.tanh(), rtol=1e-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("module", [torch.nn.Sigmoid(), torch.nn.Tanh()])
def test_a_bounded_unit_is_flat_out_to_infinity(module, dtype):
    far = torch.tensor([1e3, 1e30, torch.finfo(dtype).max, torch.inf], dtype=dtype)
    t = torch.cat([far, -far]).repeat(vectors.LANES)
    values, slopes = value_and_slope(module, t)
    torch.testing.assert_close(values, module(t), rtol=0, atol=1e-25)
    torch.testing.assert_close(slopes, torch.zeros_like(t), rtol=0, atol=1e-25)


@pytest.mark.parametrize("name", UNITS)
def test_nan_stays_nan(name):
    values, _ = value_and_slope(UNITS[name](), torch.full([5 * vectors.LANES], torch.nan))
    assert values.isnan().all()


@pytest.mark.parametrize(
    ("vector_bytes", "dtype"), [(16, "f8"), (16, "f4"), (32, "f4"), (64, "f4")]
)
@pytest.mark.slow
def test_the_products_are_numpys_for_any_processors_vectors(vector_bytes, dtype, monkeypatch):
    monkeypatch.setattr(vectors, "_VECTOR_BYTES", {})
    monkeypatch.setattr(vectors, "_MIN_VECTOR_BYTES", vector_bytes)

    @numba.njit
    def all_three(weights, signal, out, scaled, gradient):
        products.write_product(weights, signal, out)
        products.scale_by_product(weights.T, out, scaled)
        products.add_row_sums(out, signal, gradient)

    # Small whole numbers, so that every order of summing gives the same bits.
    rng = np.random.default_rng(0)
    for units, inputs, length in np.ndindex(9, 9, 5):
        rows = vectors.LANES * (length + 1)
        shapes = [(units + 1, inputs + 1), (inputs + 1, rows), (units + 1, rows)]
        weights, signal, out = (rng.integers(-3, 4, each).astype(dtype) for each in shapes)
        scaled = signal.copy()
        gradient = weights.copy()
        all_three(weights, signal, out, scaled, gradient)
        assert (out == weights @ signal).all()
        assert (scaled == signal * (weights.T @ out)).all()
        assert (gradient == weights + out @ signal.T).all()


TRAINING = """
import torch
from mlpinit_lab import train
torch.manual_seed(0)
x, model = torch.rand(20, 1), torch.nn.Sequential(torch.nn.Linear(1, 1))
before = torch.nn.functional.mse_loss(model(x), x).detach()
first, *_, last = train([model], x, x, steps=5, device="cpu")[0]
assert first.isclose(before) and last < first
"""


@pytest.mark.parametrize(
    ("before", "variables"),
    [("", {"NUMBA_DISABLE_JIT": "1"}), ("import sys; sys.modules['numba'] = None", {})],
    ids=["switched off", "absent"],
)
@pytest.mark.slow
def test_without_the_compiler_pytorch_trains_and_a_warning_says_so(before, variables):
    """`test_training.py` holds that engine to a stock loop."""
    result = python("-c", before + TRAINING, **variables)
    assert result.returncode == 0, result.stderr
    assert "The compiled kernel cannot run" in result.stderr
