"""Whole ways to get a predictor from a few hundred rows: `fitted`, and what it must beat.

Each takes a split and a seed. It may tune itself on the validation rows, and never sees the rest.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from mlpinit_core.internal import SQUARED_ERROR
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.tuning import Outcome, tune
from mlpinit_lab.devices import CPU

from ..networks import seeded_mlp
from .optimisers import least_squares, levenberg_marquardt, refinement, shuffled, stop_early
from .process import gaussian_process

Predictor = Callable[[Tensor], Tensor]
#: Takes a condition, and what it means.
Check = Callable[[object, str], None]

DEEP = (32, 32, 32)
ADAM_STEPS = 2000
ADAM_RATES = (0.0, 3e-4, 3e-3, 0.03, 0.1)  # where its search starts: low for noise, high for none
STOPPING_RATES = (1e-3, 3e-3, 1e-2)
STOPPING_BATCHES = {"size": 32, "epochs": 500}
MARQUARDT_STEPS = 200
# The package's example has 512 units and a cut-off of 1e-10. These grids lie around it.
SWIM_WIDTHS = (128, 512)
SWIM_REPETITIONS = (1, 10)
SWIM_CUT_OFFS = (1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2)
TREE_DEPTHS = (1, 2, 4)
TREES = {"n_estimators": 400, "learning_rate": 0.04, "subsample": 0.6, "min_samples_leaf": 3}


def squared_error(predictor: Predictor, part: Part) -> float:
    with torch.no_grad():
        return float((predictor(part.x) - part.y).square().mean())


def insist(condition: object, statement: str) -> None:
    if not condition:
        raise AssertionError(f"It should be that {statement}, but it is not.")


def require_interior(outcomes: Sequence[Outcome], check: Check = insist) -> None:
    """Check that no rate is best only because no further one was tried, which is unfair."""
    on_edge = any(outcome.on_edge for outcome in outcomes)
    check(not on_edge, "no search over learning rates ends on the edge of its grid")


def _fitted(split: Split, seed: int) -> Predictor:
    x, y = split.train
    return seeded_mlp([x.shape[1], *DEEP, 1], "fitted", seed, "gelu", x=x, y=y)


def _start_only(split: Split, seed: int) -> Predictor:
    model = seeded_mlp(
        [split.train.x.shape[1], *DEEP, 1], "anchored", seed, "gelu", x=split.train.x
    )
    least_squares(model, split.train)
    return model


def _training_only(split: Split, seed: int) -> Predictor:
    model = _default(split, seed)
    refinement(model, split.train)
    return model


def _default(split: Split, seed: int) -> nn.Sequential:
    return seeded_mlp([split.train.x.shape[1], *DEEP, 1], "pytorch", seed, "gelu")


def _adam(split: Split, seed: int) -> Predictor:
    (outcome,) = tune([(_default(split, seed), split)], ADAM_RATES, ADAM_STEPS, CPU, search=True)
    require_interior([outcome])
    return outcome.model


def _stopped_early(split: Split, seed: int) -> Predictor:
    models = {}
    for rate in STOPPING_RATES:
        model = _default(split, seed)
        batches = shuffled(len(split.train.y), seed=seed, **STOPPING_BATCHES)
        models[model] = stop_early(model, split, SQUARED_ERROR, batches, rate)
    return min(models, key=models.__getitem__)


def _marquardt(split: Split, seed: int) -> Predictor:
    model = levenberg_marquardt(_default(split, seed), split, MARQUARDT_STEPS)
    return lambda x: model(x.double())


def _process(split: Split, seed: int) -> Predictor:
    return _on_tensors(gaussian_process(split.train, split.validation).predict)


def swim_heads(hidden: np.ndarray, y: np.ndarray) -> list:
    """Solve the package's output layer at each cut-off."""
    from swimnetworks import Linear

    return [Linear(regularization_scale=cut_off).fit(hidden, y) for cut_off in SWIM_CUT_OFFS]


def _swim(split: Split, seed: int) -> Predictor:
    """Fit the package's own network, in float64."""
    from sklearn.pipeline import Pipeline
    from swimnetworks import Dense

    x, y = _arrays(split.train)
    candidates = []
    for width, repetitions in product(SWIM_WIDTHS, SWIM_REPETITIONS):
        hidden = Dense(
            layer_width=width,
            activation="tanh",
            parameter_sampler="tanh",
            random_seed=seed,
            repetition_scaler=repetitions,
        ).fit(x, y)
        for head in swim_heads(hidden.transform(x), y):
            candidates.append(Pipeline([("hidden", hidden), ("head", head)]).transform)
    return _best(candidates, split.validation)


def _trees(split: Split, seed: int) -> Predictor:
    """Fit boosted trees, whose depth and number the validation rows choose."""
    from sklearn.ensemble import GradientBoostingRegressor

    x, y = _arrays(split.train)
    held_x, held_y = _arrays(split.validation)
    candidates = []
    for depth in TREE_DEPTHS:
        trees = GradientBoostingRegressor(max_depth=depth, random_state=seed, **TREES)
        stages = trees.fit(x, y[:, 0]).staged_predict(held_x)
        count = 1 + np.argmin([np.square(stage - held_y[:, 0]).mean() for stage in stages])
        candidates.append(trees.set_params(n_estimators=count).fit(x, y[:, 0]).predict)
    return _best(candidates, split.validation)


def _best(candidates: list[Callable], validation: Part) -> Predictor:
    return min(map(_on_tensors, candidates), key=lambda each: squared_error(each, validation))


def _on_tensors(predict: Callable) -> Predictor:
    return lambda x: torch.from_numpy(predict(x.double().numpy())).reshape(len(x), 1)


def _arrays(part: Part) -> tuple[np.ndarray, np.ndarray]:
    return part.x.double().numpy(), part.y.double().numpy()


REGRESSORS: dict[str, Callable[[Split, int], Predictor]] = {
    "fitted": _fitted,
    "Gaussian process": _process,
    "Levenberg–Marquardt": _marquardt,
    "swimnetworks": _swim,
    "boosted trees": _trees,
    "default + Adam": _adam,
    "default + early stopping": _stopped_early,
}


#: Each leaves out one half of `fitted`: its training, or its starts.
HALVES = {"start only": _start_only, "training only": _training_only}
