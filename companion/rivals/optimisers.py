"""Ways to finish a network of one sigmoid layer, other than Adam. Each changes it in place."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from mlpinit_core import METHODS, fitting
from mlpinit_core._data.sample import read_sample
from mlpinit_core._model.layers import chosen_layers, linear_layers
from mlpinit_core._model.planning import Overrides, Wiring, make_plan
from mlpinit_core._model.writing import write
from mlpinit_core._random import isolated
from mlpinit_core.lab.splits import Part
from mlpinit_core.methods.layer import Draw, Start

from ..networks import float64_parameters, load_parameters

# PyTorch's L-BFGS drops curvature pairs below an absolute 1e-10, so its loss must be large.
_LBFGS_LOSS_SCALE = 1000

# The textbook schedule of Levenberg–Marquardt.
_FIRST_DAMPING = 1e-3
_DAMPING_FACTOR = 10
_HOPELESS_DAMPING = 1e10


def least_squares(model: nn.Sequential, part: Part) -> None:
    """Solve the output layer as `fitted` does without refinement."""
    _give_stage(fitting.solve, model, part)


def refinement(model: nn.Sequential, part: Part) -> None:
    """Give any start `fitted`'s refinement: from that start alone, and with no committee."""
    _give_stage(fitting.refine_as_it_stands, model, part)


def _give_stage(stage: fitting.Stage, model: nn.Sequential, part: Part) -> None:
    with isolated(0) as generator:
        sample = read_sample(model, part.x, part.y, generator)
        wiring = Wiring.of(model, sample)
        plan = make_plan(wiring, METHODS["fitted"], chosen_layers(model, None), Overrides())
        layers = linear_layers(model).items()
        start = Start(
            {name: Draw(layer.weight.double(), layer.bias.double()) for name, layer in layers}
        )
        write(model, fitting.carry_out(stage, plan, start, generator))


def lbfgs(model: nn.Sequential, part: Part, evaluations: int = 2000) -> None:
    """PyTorch's L-BFGS in float64, with a strong Wolfe line search."""
    twin = copy.deepcopy(model).double()
    x = part.x.double()
    y = part.y.double()
    optimizer = torch.optim.LBFGS(
        twin.parameters(),
        max_iter=evaluations,
        max_eval=evaluations,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        loss = _LBFGS_LOSS_SCALE * (twin(x) - y).square().sum()
        loss.backward()
        return loss.detach()

    optimizer.step(evaluate)
    load_parameters(model, *float64_parameters(twin))


def levenberg_marquardt(model: nn.Sequential, part: Part, steps: int = 100) -> None:
    """The textbook method in float64, for one output."""
    twin = copy.deepcopy(model).double().requires_grad_(False)
    x = part.x.double()
    y = part.y.double()
    damping = _FIRST_DAMPING
    for _ in range(steps):
        accepted = _step_downhill(twin, x, y, damping)
        if accepted is None:
            break
        damping = accepted / _DAMPING_FACTOR
    load_parameters(model, *float64_parameters(twin))


def _step_downhill(model: nn.Sequential, x: Tensor, y: Tensor, damping: float) -> float | None:
    """Raise the damping until a step lowers the error, and return it. None if no step does."""
    before = parameters_to_vector(model.parameters())
    residual = y - model(x)
    jacobian = _jacobian(model, x)
    # Solve the smaller of two equivalent systems.
    by_rows = len(x) < len(before)
    gram = jacobian @ jacobian.T if by_rows else jacobian.T @ jacobian
    right_side = residual if by_rows else jacobian.T @ residual
    identity = torch.eye(len(gram), dtype=gram.dtype)

    while damping < _HOPELESS_DAMPING:
        solution = torch.linalg.solve_ex(gram + damping * identity, right_side).result
        step = jacobian.T @ solution if by_rows else solution
        vector_to_parameters(before + step[:, 0], model.parameters())
        if (y - model(x)).norm() < residual.norm():
            return damping
        damping *= _DAMPING_FACTOR
    vector_to_parameters(before, model.parameters())
    return None


def _jacobian(model: nn.Sequential, x: Tensor) -> Tensor:
    """The output's derivatives, ``[rows, parameters]``."""
    weight, bias, output_weight, _ = float64_parameters(model)
    hidden = torch.sigmoid(x @ weight.T + bias)
    by_bias = hidden * (1 - hidden) * output_weight
    by_weight = (by_bias[:, :, None] * x[:, None]).flatten(1)
    by_output_bias = x.new_ones(len(x), 1)
    return torch.cat([by_weight, by_bias, hidden, by_output_bias], dim=1)
