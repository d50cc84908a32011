"""The GPU's path, without a GPU: its batches are trained on the CPU, or on fake tensors."""

import copy
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch
from helpers import flat, needs_gpu, stock_loop
from test_training import SHAPES, UNITS, data, networks
from torch._subclasses.fake_tensor import FakeTensorMode

from mlpinit_lab import devices
from mlpinit_lab.training import Group, batches, descent, runs_of, train_groups
from mlpinit_lab.training.descent import SLOTS, PaddedRows, Recipe, descend
from mlpinit_lab.training.networks import shape_of

CPU = torch.device("cpu")
RECIPE = Recipe(12, "adam")


def unlike_groups():
    """One hidden shape; but other inputs, outputs, rows and rates."""
    cases = [([1, 6, 5, 2], 30, 0.01), ([4, 6, 5, 1], 70, 0.03), ([2, 6, 5, 3], 9, 0.02)]
    return [
        Group(networks(widths, 2, "gelu"), *data(widths, count), rate)
        for widths, count, rate in cases
    ]


def all_runs(groups):
    return [run for group in groups for run in runs_of(group)]


def assert_like_stock(groups, models, losses):
    starts = [(model, group) for group in groups for model in group.models]
    for (start, group), model, loss in zip(starts, models, losses, strict=True):
        expected = stock_loop(start, group.x, group.y, RECIPE.steps, "adam", group.lr)
        torch.testing.assert_close((torch.as_tensor(loss), flat(model)), (expected, flat(start)))


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Trains the GPU's batches with its engine, and returns the size of each that was tried."""

    def train(groups, free_bytes, most_that_fit):
        sizes = []

        def limited(shape, state, *arguments):
            sizes.append(state.shape[1])
            if state.shape[1] > most_that_fit:
                raise torch.cuda.OutOfMemoryError
            return descend(shape, state, *arguments)

        monkeypatch.setattr(descent, "_MAX_KERNEL_WEIGHTS", 0)
        monkeypatch.setattr(batches, "descend", limited)
        monkeypatch.setattr(batches, "_free_bytes", lambda device: free_bytes)
        (batch,) = batches.gpu_batches(all_runs(groups))
        results = batches._descend_in_parts(batch, RECIPE, range(RECIPE.steps), "cpu")
        models = [copy.deepcopy(model) for group in groups for model in group.models]
        for run, model, (run.state, _) in zip(batch, models, results, strict=True):
            run.write_to(model)
        assert_like_stock(groups, models, [losses for _, losses in results])
        return sizes

    return train


def test_a_whole_sweep_is_one_batch(as_on_a_gpu):
    assert as_on_a_gpu(unlike_groups(), free_bytes=2**30, most_that_fit=6) == [6]


def test_a_batch_is_sized_from_the_free_memory(as_on_a_gpu):
    groups = unlike_groups()
    sizes = as_on_a_gpu(groups, 5 * batches._bytes_each(all_runs(groups)), most_that_fit=6)
    assert 1 < max(sizes) <= 5 and sum(sizes) == 6


def test_a_batch_that_runs_out_of_memory_is_split(as_on_a_gpu):
    sizes = as_on_a_gpu(unlike_groups(), 2**30, most_that_fit=2)
    assert max(sizes) > 2
    assert sum(size for size in sizes if size <= 2) == 6  # each network is trained once


def test_one_network_that_cannot_fit_is_an_error(as_on_a_gpu):
    with pytest.raises(torch.cuda.OutOfMemoryError):
        as_on_a_gpu(unlike_groups(), 2**30, most_that_fit=0)


@needs_gpu
def test_a_whole_sweep_on_a_real_gpu():
    groups = unlike_groups()
    losses = train_groups(groups, RECIPE, torch.device("cuda"))
    models = [model for group in groups for model in group.models]
    assert_like_stock(unlike_groups(), models, torch.cat(losses))


@contextmanager
def fake_gpu():
    """Tensors may be put on "cuda", and an operation that mixes devices fails as it would there."""
    # This binding reaches for the real device, which a CPU build lacks. Its operator does not.
    by_operator = patch.object(torch.Tensor, "copy_", lambda *pair: torch.ops.aten.copy_(*pair))
    with by_operator, FakeTensorMode():
        yield


@pytest.mark.parametrize("widths", SHAPES[3:])
@pytest.mark.parametrize("activation", UNITS)
def test_no_cpu_tensor_meets_a_gpu_one(widths, activation):
    shape = shape_of(networks(widths, 1, activation)[0])
    recipe = Recipe(2, "adam", "cosine", zero_grad=False)
    with fake_gpu():
        sizes = [(SLOTS, 4, shape.size), (1, widths[0], 9), (1, widths[-1], 9), (4,)]
        state, x, y, rates = (torch.empty(size, device="cuda") for size in sizes)
        losses = descend(shape, state, PaddedRows(x, y, y), rates, recipe, range(2))
        assert losses.is_cuda and losses.shape == (4, 2)
        with pytest.raises(RuntimeError, match="device"):
            descend(shape, state, PaddedRows(x, torch.empty(y.shape), y), rates, recipe, range(2))


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_a_run_is_the_same_bit_for_bit_in_stages_and_in_other_company(optimizer):
    recipe = Recipe(200, optimizer, "cosine")
    widths = [3, 7, 5, 1]
    group = Group(networks(widths, 5, dtype=torch.float32), *data(widths, dtype=torch.float32))
    whole = runs_of(group)
    batches.advance(whole, recipe, range(200), CPU, None)
    staged = runs_of(group)
    batches.advance(staged[::-1], recipe, range(70), CPU, None)
    for run, expected in zip(staged, whole, strict=True):
        batches.advance([run], recipe, range(70, 200), CPU, None)
        assert (run.state == expected.state).all()


@pytest.fixture
def broken_gpu(monkeypatch):
    def no_kernels(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nAdvice on debugging.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernels)


def test_by_default_a_gpu_that_cannot_compute_gives_way_to_the_cpu(broken_gpu):
    with pytest.warns(RuntimeWarning, match=r"no kernel image is available\), so the CPU"):
        assert devices.pick_device(None) == CPU


def test_a_gpu_that_was_asked_for_fails_with_the_cause(broken_gpu):
    with pytest.raises(ValueError, match=r"cannot compute .*no kernel image"):
        devices.pick_device("cuda")
