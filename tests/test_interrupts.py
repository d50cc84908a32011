"""Ctrl-C, at seeded points of every public call, leaves nothing behind."""

import copy
import gc
import pickle
import random
import sys
import threading
from contextlib import suppress

import pandas as pd
import pytest
import torch
from helpers import ROOT, flat, normal_rows, stack
from threadpoolctl import threadpool_info
from torch import nn
from torch.overrides import _get_current_function_mode_stack
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from mlpinit_core import diagnose, initialize
from mlpinit_lab import FittedMLPRegressor, compare, fit, train
from mlpinit_lab.fitting import search

X, Y = normal_rows(20)
#: Ours, and the code that enters and leaves `with` blocks.
WATCHED = (str(ROOT / "mlpinit_"), "contextlib", "overrides.py", "_python_dispatch", "grad_mode")
CLEANING = ("__enter__", "__exit__", "isolated", "undone_by", "write", "guarded")


class Interrupter:
    """Counts the lines that a call runs, and raises KeyboardInterrupt before the chosen one."""

    def __init__(self, at=None):
        self.at = at
        self.lines = []

    def __call__(self, call):
        sys.settrace(self.enter)
        try:
            call()
        finally:
            sys.settrace(None)

    def enter(self, frame, event, argument):
        return self.step if any(part in frame.f_code.co_filename for part in WATCHED) else None

    def step(self, frame, event, argument):
        if event == "line":
            self.lines.append((frame.f_code, frame.f_lineno))
            if len(self.lines) - 1 == self.at:
                raise KeyboardInterrupt
        return self.step


def points(call, count):
    """A third each: among clean-up code, among all the distinct lines, and among the last."""
    call()  # imports and compiles
    counter = Interrupter()
    counter(call)
    lasts = {line: place for place, line in enumerate(counter.lines)}
    cleaning = [place for (code, _), place in lasts.items() if code.co_name in CLEANING]
    kinds = [cleaning, list(lasts.values()), range(len(counter.lines))[-200:]]
    choose = random.Random(0).sample
    return [place for kind in kinds for place in choose(kind, min(count // 3, len(kind)))]


def process_state():
    return (
        _get_current_function_mode_stack(),
        _get_current_dispatch_mode_stack(),
        torch.is_grad_enabled(),
        torch.get_num_threads(),
        (torch.tensor(1e-30) * 1e-10).item(),  # 0 if denormals are flushed
        (torch.ones(1) + 1).dtype,
        torch.get_rng_state().tolist(),
    )


def net():
    return stack(4, 4, 1, nn.Tanh)


def generator():
    return torch.Generator().manual_seed(0)


def own_loop(model, rate, seed):
    return model(X).square().mean()


SMALL = {"methods": [], "seeds": 2, "rates": [0.1]}
CALLS = {
    "initialize": (lambda models: initialize(models[0], x=X, generator=generator()), 240),
    "diagnose": (lambda models: diagnose(models[0], X), 150),
    "fit": (lambda models: fit(models[0], X, Y, generator=generator()), 45),
    "train": (lambda models: train(models, X, Y, steps=2, device="cpu"), 240),
    "compare": (lambda _: compare(net, X, Y, steps=2, device="cpu", **SMALL), 36),
    "compare with run": (lambda _: compare(net, X, run=own_loop, **SMALL), 36),
}


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(search, "STEPS_PER_START", 4)
    monkeypatch.setattr(search, "ROUND_STEPS", 1)


@pytest.mark.parametrize(("call", "count"), CALLS.values(), ids=CALLS)
@pytest.mark.slow
def test_an_interrupt_leaves_the_models_and_the_process_as_they_were(call, count):
    starts = [net() for _ in range(3)]
    finished = copy.deepcopy(starts)
    call(finished)
    whole = [[flat(model).tolist() for model in models] for models in (starts, finished)]
    copies = (copy.deepcopy(starts) for _ in range(10**6))
    spare = [next(copies), next(copies)]
    chosen = points(lambda: call(spare.pop()), count)
    before, pools = process_state(), threadpool_info()
    interrupted = 0
    for point in chosen:
        models = next(copies)
        try:
            Interrupter(point)(lambda: call(models))  # noqa: B023
        except KeyboardInterrupt:
            interrupted += 1
            # Still inside the handler, since a notebook keeps the traceback alive.
            assert process_state() == before, point
        assert [flat(model).tolist() for model in models] in whole, point
        pickle.dumps(models)
    gc.collect()
    assert interrupted > 0.9 * len(chosen)
    assert (process_state(), threadpool_info()) == (before, pools)
    other = threading.Thread(target=initialize, args=(net(), "xavier"), daemon=True)
    other.start()
    other.join(10)
    assert not other.is_alive(), "a lock is still held"


def test_an_interrupted_or_refused_refit_leaves_the_old_fit_whole():
    frame = pd.DataFrame(X, columns=[*"abcd"])
    reordered = frame[[*"dcba"]]
    old = FittedMLPRegressor((4,), random_state=0).fit(frame, Y)
    with pytest.raises(ValueError, match="inconsistent"):
        old.fit(reordered, Y[1:])
    new = copy.deepcopy(old).fit(reordered, Y)

    def state(regressor):
        return [*regressor.feature_names_in_], flat(regressor.module_).tolist()

    assert state(old)[0] == [*"abcd"]
    for point in points(lambda: copy.deepcopy(old).fit(reordered, Y), 30):
        regressor = copy.deepcopy(old)
        with suppress(KeyboardInterrupt):
            Interrupter(point)(lambda: regressor.fit(reordered, Y))  # noqa: B023
        assert state(regressor) in (state(old), state(new)), point


def test_an_interrupted_prediction_leaves_the_process_as_it_was():
    result = fit(net(), X, Y)
    before = process_state()
    for point in points(lambda: result.predict(X, return_std=True), 45):
        with pytest.raises(KeyboardInterrupt):
            Interrupter(point)(lambda: result.predict(X, return_std=True))
        assert process_state() == before, point
