"""Starts and optimisers from outside `METHODS`, for notebooks 08 and 09 to compare against."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ..methods import fitted
from ..methods.layer import Draw
from ..tracing import isolated
from .networks import mlp, parameters, seeded, start
from .tasks import Part, Split
from .tuning import error


def begin(widths: Sequence[int], method: str, seed: int, split: Split) -> nn.Sequential:
    """A sigmoid MLP from a peer or from a method of ours."""
    x, y = split.train
    match method:
        case "kumar":
            return _shifted_normal(widths, seed, lambda n: (0, math.sqrt(12.8 / n)))
        case "yilmaz_poli":
            return _shifted_normal(widths, seed, lambda n: (max(-1, -8 / n), 0.1))
        case "lsuv":
            import lsuv

            with isolated(seed):
                return lsuv.lsuv_with_singlebatch(mlp(widths), x, verbose=False)
        case "swimnetworks":
            return _swim(widths, seed, split)
        case "fitted (no refinement)":
            return start(widths, "fitted", seed, x=x, y=y, refine=False)
        case "paper" | "paper_data":  # they assume the unit cube, so show them one and fold it back in
            low, side = x.amin(0), x.amax(0) - x.amin(0)
            model = start(widths, method, seed, x=(x - low) / side)
            weight, bias = (tensor.detach() for tensor in parameters(model)[:2])
            bias -= weight.div_(side) @ low
            return model
    return start(widths, method, seed, x=x, y=y)


def least_squares(model: nn.Sequential, part: Part) -> None:
    """Solve the output layer as `fitted` does without refinement."""
    w, b = _doubles(model)[:2]
    _load(model, w, b, *fitted.least_squares(torch.sigmoid(part.x.double() @ w.T + b), part.y.double())[:2])


def refinement(model: nn.Sequential, part: Part) -> None:
    """Give any start `fitted`'s second stage."""
    w, b = _doubles(model)[:2]
    draw = fitted.refined(Draw(w, b), part.x.double(), part.y.double(), seeded(0))
    assert draw.head
    _load(model, *draw[:2], *draw.head[:2])


def lbfgs(model: nn.Sequential, part: Part, evaluations: int = 2000) -> None:
    """PyTorch's L-BFGS in float64, with a strong Wolfe line search."""
    twin, x, y = copy.deepcopy(model).double(), part.x.double(), part.y.double()
    limits = {"max_iter": evaluations, "max_eval": evaluations}
    optimizer = torch.optim.LBFGS(
        twin.parameters(), tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe", **limits
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        # Summed, not averaged: PyTorch drops curvature pairs below an absolute 1e-10.
        value = 1000 * (twin(x) - y).square().sum()
        value.backward()
        return value.detach()

    optimizer.step(loss)
    _load(model, *_doubles(twin))


def levenberg_marquardt(model: nn.Sequential, part: Part, steps: int = 100) -> None:
    """The textbook method in float64, for one output: the damping starts at 0.001 and moves tenfold."""
    twin, x, y = copy.deepcopy(model).double().requires_grad_(False), part.x.double(), part.y.double()
    damping = 1e-3
    for _ in range(steps):
        now, (w, b, v, _) = parameters_to_vector(twin.parameters()), _doubles(twin)
        h, residual = torch.sigmoid(x @ w.T + b), y - twin(x)
        slope = h * (1 - h) * v
        jacobian = torch.cat([(slope[:, :, None] * x[:, None]).flatten(1), slope, h, torch.ones_like(y)], 1)
        wide = len(jacobian) < len(now)
        gram = jacobian @ jacobian.T if wide else jacobian.T @ jacobian
        while damping < 1e10:
            damped = gram + damping * torch.eye(len(gram), dtype=gram.dtype)
            solved = torch.linalg.solve_ex(damped, residual if wide else jacobian.T @ residual).result
            vector_to_parameters(now + (jacobian.T @ solved if wide else solved)[:, 0], twin.parameters())
            if (y - twin(x)).norm() < residual.norm():
                break
            damping *= 10
        else:
            vector_to_parameters(now, twin.parameters())
            break
        damping /= 10
    _load(model, *_doubles(twin))


def _shifted_normal(widths: Sequence[int], seed: int, law: Callable[[int], tuple[float, float]]) -> nn.Sequential:
    model = start(widths, "normal", seed)
    for weight in parameters(model)[::2]:
        mean, std = law(weight.shape[1])
        weight.detach().mul_(std).add_(mean)
    return model


def _swim(widths: Sequence[int], seed: int, split: Split) -> nn.Sequential:
    """The package's tanh units, doubled into logistic ones. Its least-squares cut-off is tuned, for float32's sake."""
    from swimnetworks import Dense, Linear

    x, y = (tensor.double().numpy() for tensor in split.train)
    dense = Dense(layer_width=widths[1], activation="tanh", parameter_sampler="tanh", random_seed=seed).fit(x, y)
    models = []
    for cut_off in (1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2):
        head = Linear(regularization_scale=cut_off).fit(dense.transform(x), y)
        arrays = 2 * dense.weights.T, 2 * dense.biases[0], 2 * head.weights.T, head.biases[0] - head.weights.sum(0)
        models.append(_load(mlp(widths), *map(torch.tensor, arrays)))
    return min(models, key=lambda model: error(model, split.validation))


def _doubles(model: nn.Module) -> list[Tensor]:
    return [tensor.detach().double() for tensor in parameters(model)]


def _load(model: nn.Sequential, *values: Tensor) -> nn.Sequential:
    for tensor, value in zip(parameters(model), values, strict=True):
        tensor.detach().copy_(value)
    return model
