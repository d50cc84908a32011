"""Ways to finish a network, other than Adam on all of the rows at once."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Generator, Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from mlpinit_core import initialize
from mlpinit_core.internal import Loss
from mlpinit_lab.comparison.splits import Part, Split
from mlpinit_lab.comparison.trainers import error
from mlpinit_lab.fitting import fit_model
from mlpinit_lab.fitting.network import Block
from mlpinit_lab.fitting.problem import Problem
from mlpinit_lab.fitting.search import Refinement, Search
from mlpinit_lab.fitting.starts import start_rules

from ..networks import seeded

# Marquardt's schedule, with the gentler factors that Transtrum and Sethna (2012) advise.
_FIRST_DAMPING = 1.0
_DAMPING_RISE = 2
_DAMPING_FALL = 3
_LEAST_DAMPING = 1e-12
_HOPELESS_DAMPING = 1e10
_PATIENCE = 20  # epochs without a better validation loss
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "AdamW": torch.optim.AdamW,
    "SGD": partial(torch.optim.SGD, momentum=0.9),
}


def stop_early(
    model: nn.Module,
    split: Split,
    loss: Loss,
    batches: Iterable[Sequence[Tensor]],
    rate: float,
    by: str = "AdamW",
) -> float:
    """Train on each epoch's batches. The model ends at its best validation loss, returned."""
    train, validation, _ = split
    optimizer = _OPTIMIZERS[by](model.parameters(), rate, fused=True)
    best, best_epoch, weights = torch.inf, 0, copy.deepcopy(model.state_dict())
    for epoch, some in enumerate(batches):
        for rows in some:
            optimizer.zero_grad()
            loss.value(model(train.x[rows]), train.y[rows]).backward()
            optimizer.step()
        if (value := loss.value(model(validation.x), validation.y).item()) < best:
            best, best_epoch, weights = value, epoch, copy.deepcopy(model.state_dict())
        if epoch - best_epoch == _PATIENCE:
            break
    model.load_state_dict(weights)
    return best


def shuffled(rows: int, size: int, epochs: int, seed: int) -> Iterator[Sequence[Tensor]]:
    generator = seeded(seed)
    return (torch.randperm(rows, generator=generator).split(size) for _ in range(epochs))


def least_squares(model: nn.Sequential, part: Part) -> None:
    """Keep the hidden layers, and solve the output layer as `fitted` does."""
    initialize(model, "fitted", x=part.x, y=part.y, layers=model[-1], generator=seeded(0))


def refinement(model: nn.Sequential, part: Part) -> None:
    """Give any start `fitted`'s race, in which it takes the place of each of the usual starts."""

    def given(problem: Problem, block: Block, inputs: Tensor, generator: Generator) -> Tensor:
        weight, bias = (p.detach().double() for p in model.get_submodule(block.name).parameters())
        return torch.vstack(
            [(weight / block.scale).T.nan_to_num(0, 0, 0), bias + weight @ block.shift]
        )

    def race(search: Search) -> list[Refinement]:
        rules = start_rules(search.problem)
        return search.refine([replace(rule, first=given, later=given) for rule in rules])

    fit_model(model, part.x, part.y, None, seeded(0), stage=race)


def levenberg_marquardt(model: nn.Sequential, split: Split, steps: int) -> nn.Sequential:
    """Train one output by the textbook method in float64. Validation rows choose the step."""
    twin = copy.deepcopy(model).double()
    train, validation, _ = (Part(x.double(), y.double()) for x, y in split)
    visited = [(error(twin, validation), parameters_to_vector(twin.parameters()).detach())]
    damping = _FIRST_DAMPING
    for _ in range(steps):
        accepted = _step_downhill(twin, train, damping)
        if accepted is None:
            break
        damping = max(accepted / _DAMPING_FALL, _LEAST_DAMPING)
        visited.append((error(twin, validation), parameters_to_vector(twin.parameters()).detach()))
    _, best = min(visited, key=lambda pair: pair[0])
    vector_to_parameters(best, twin.parameters())
    return twin


@torch.no_grad()
def _step_downhill(model: nn.Sequential, train: Part, damping: float) -> float | None:
    """Raise the damping until a step lowers the error, and return it. None if no step does."""
    before = parameters_to_vector(model.parameters())
    residual = train.y - model(train.x)
    layers = _inputs_and_sensitivities(model, train.x)
    # J·Jᵀ, layer by layer: with more weights than rows, this is the smaller system.
    gram = torch.zeros(len(residual), len(residual), dtype=residual.dtype)
    for a, delta in layers:
        gram.addcmul_((a @ a.T).add_(1), delta @ delta.T)
    diagonal = gram.diagonal().clone()

    while damping < _HOPELESS_DAMPING:
        gram.diagonal().copy_(diagonal + damping)
        factor, failed = torch.linalg.cholesky_ex(gram)
        pull = torch.cholesky_solve(residual, factor)
        step = [part for a, delta in layers for part in ((delta * pull).T @ a, pull.T @ delta)]
        vector_to_parameters(before + parameters_to_vector(step), model.parameters())
        if not failed and (train.y - model(train.x)).norm() < residual.norm():
            return damping
        damping *= _DAMPING_RISE
    vector_to_parameters(before, model.parameters())
    return None


@torch.enable_grad()
def _inputs_and_sensitivities(model: nn.Sequential, x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return each layer's inputs, and the output's derivatives by its sums, row by row."""
    inputs = []
    sums = []
    for step in model:
        result = step(x)
        if isinstance(step, nn.Linear):
            inputs.append(x.detach())
            sums.append(result)
        x = result
    return list(zip(inputs, torch.autograd.grad(x.sum(), sums), strict=True))
