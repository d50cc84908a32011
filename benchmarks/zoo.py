"""Starts and mistakes, on many kinds of model, and what training makes of each."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from companion.networks import seeded
from mlpinit_core import initialize
from mlpinit_core.internal import reseeded
from mlpinit_lab.comparison.splits import Part

STEPS = 300
RATE = 1e-3
ROWS = 400
INPUTS = 4
SET_SIZE = 3
MARKER = -9999
FIRST_SEED = 300  # the thresholds were set on other draws

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "selu": nn.SELU,
}
#: The wiring, the hidden layers or blocks, their width, and the inputs' scale.
SHAPES = [
    ("plain", 1, 64, 1),
    ("plain", 2, 64, 1),
    ("plain", 2, 32, 100),
    ("plain", 4, 32, 1),
    ("plain", 8, 32, 1),
    ("plain", 20, 32, 1),
    ("layer norm", 4, 32, 1),
    ("batch norm", 6, 32, 1),
    ("skips", 4, 32, 1),
    # Sound models that look like the mistakes below.
    ("recurrent", 3, 32, 1),
    ("set", 2, 32, 1),
    ("graph", 2, 32, 1),
    ("masked", 2, 32, 1),
    ("heavy tails", 2, 32, 1),
]
TARGETS: list[Callable[..., Tensor]] = [
    lambda a, b, c, d: a.sin() * b + c.tanh(),
    lambda a, b, c, d: (a + b).abs() + 2 * (-(c**2)).exp() + 0.5 * d,
]


def _scale_weights(factor: float) -> Callable[[nn.Linear], object]:
    return lambda layer: layer.weight.mul_(factor)


#: A method, its options, and what is then done to every Linear layer.
STARTS: dict[str, tuple[str, dict, Callable[[nn.Linear], object] | None]] = {
    "pytorch": ("pytorch", {}, None),
    "xavier": ("xavier", {}, None),
    "he": ("he", {}, None),
    "anchored": ("anchored", {}, None),
    "critical": ("critical", {}, None),
    "N(0, 0.01²)": ("normal", {"std": 0.01}, None),
    "N(0, 1)": ("normal", {}, None),
    "he, doubled": ("he", {}, _scale_weights(2)),
    "xavier, biases of −4": ("xavier", {}, lambda layer: layer.bias.sub_(4)),
    "every weight 0.1": ("xavier", {}, lambda layer: layer.weight.fill_(0.1)),
}


class Residual(nn.Sequential):
    def forward(self, h: Tensor) -> Tensor:
        return h + super().forward(h)


class Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, h: Tensor) -> Tensor:
        return self.function(h)


class Repeated(nn.Sequential):
    def forward(self, h: Tensor) -> Tensor:
        return super().forward(super().forward(h))


class Unlisted(nn.Module):
    def __init__(self, steps: nn.Module) -> None:
        super().__init__()
        self.steps = [steps]

    def forward(self, h: Tensor) -> Tensor:
        return self.steps[0](h)


class ZeroGate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(INPUTS))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate.relu()


class Curvature(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        x = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(super().forward(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x, create_graph=True)[0].flatten(1)[:, :1]


def _with_neighbours(h: Tensor) -> Tensor:
    """Mix each row with its neighbours, as the nodes of a ring."""
    return h + (h.roll(1, 0) + h.roll(-1, 0)) / 4


def _with_markers(x: Tensor) -> Tensor:
    x = x.clone()
    x[::20, ..., 0] = MARKER
    return x


def _before_head(network: nn.Sequential, *steps: nn.Module) -> nn.Sequential:
    return nn.Sequential(*[*network][:-1], *steps, network[-1])


#: What each does to a sound network, whose last hidden layer has this width.
MISTAKES: dict[str, Callable[[nn.Sequential, int], nn.Module]] = {
    "layers in a list": lambda net, _: nn.Sequential(Unlisted(net[:-1]), net[-1]),
    "softmax over the rows": lambda net, _: net.append(nn.Softmax(0)),
    "a gate of zeros": lambda net, _: nn.Sequential(ZeroGate(), net),
    "markers": lambda net, _: net,  # the rows get them
    "an erased input": lambda net, _: nn.Sequential(
        Apply(lambda x: x * torch.arange(INPUTS).sign()), net
    ),
    "one ReLU unit": lambda net, n: _before_head(net, nn.Linear(n, 1), nn.ReLU(), nn.Linear(1, n)),
    "a repeated layer": lambda net, n: _before_head(net, *[nn.Linear(n, n), nn.ReLU()] * 3),
    "a ReLU's curvature": lambda _, n: Curvature(nn.Linear(INPUTS, n), nn.ReLU(), nn.Linear(n, 1)),
}


@dataclass(frozen=True)
class Model:
    activation: str
    wiring: str
    depth: int
    width: int
    scale: float
    seed: int

    @property
    def cases(self) -> list[str]:
        """Every start, and two of the mistakes in turn."""
        names = list(MISTAKES)
        return [*STARTS, *(names[(self.seed // 2 * 2 + n) % len(names)] for n in range(2))]

    def build(self, case: str) -> nn.Module:
        method, options, afterwards = STARTS.get(case, STARTS["anchored"])
        model = nn.Sequential(*self._hidden_steps(), nn.Linear(self.width, 1))
        generator = seeded(self.seed)
        initialize(model, method, x=self.rows()[0].x, generator=generator, **options)
        for layer in model.modules():
            if afterwards and isinstance(layer, nn.Linear):
                with torch.no_grad():
                    afterwards(layer)
        with reseeded(self.seed):
            return MISTAKES[case](model, self.width) if case in MISTAKES else model

    def rows(self, case: str = "") -> tuple[Part, Part]:
        """Return training rows and held-out ones, with standardised targets."""
        members = SET_SIZE if self.wiring == "set" else 1
        x = torch.randn(2 * ROWS, members, INPUTS, generator=seeded(self.seed))
        y = TARGETS[self.seed // 2 % len(TARGETS)](*x.unbind(-1)).mean(1, keepdim=True)
        y = (y - y[:ROWS].mean()) / y[:ROWS].std()
        x = self.scale * x.squeeze(1)
        if self.wiring == "heavy tails":
            x[:, 1:3] = x[:, 1:3].exp()
        if self.wiring == "masked" or case == "markers":
            x = _with_markers(x)
        return Part(x[:ROWS], y[:ROWS]), Part(x[ROWS:], y[ROWS:])

    def _hidden_steps(self) -> list[nn.Module]:
        width = self.width
        activation = ACTIVATIONS[self.activation]
        if self.wiring == "skips":
            blocks = [
                Residual(nn.Linear(width, width), activation(), nn.Linear(width, width))
                for _ in range(self.depth)
            ]
            return [nn.Linear(INPUTS, width), *blocks]
        if self.wiring == "recurrent":
            cell = Repeated(nn.Linear(width, width), activation())
            return [nn.Linear(INPUTS, width), activation(), cell]
        norms = {"layer norm": nn.LayerNorm, "batch norm": nn.BatchNorm1d}
        norm = norms.get(self.wiring, nn.Identity)
        fan_ins = [INPUTS, *[width] * (self.depth - 1)]
        steps = [step for n in fan_ins for step in (nn.Linear(n, width), norm(width), activation())]
        extras = {
            "masked": (0, lambda x: x.masked_fill(x == MARKER, 0)),
            "set": (3, lambda h: h.mean(1)),
            "graph": (3, _with_neighbours),
        }
        if self.wiring in extras:
            place, function = extras[self.wiring]
            steps.insert(place, Apply(function))
        return steps


MODELS = [
    Model(activation, *shape, seed)
    for seed, (activation, shape) in enumerate(itertools.product(ACTIVATIONS, SHAPES), FIRST_SEED)
]


def gain(model: Model, case: str) -> float:
    """Return the share of a constant prediction's held-out error that training removes."""
    network = model.build(case)
    train, held_out = model.rows(case)
    optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
    for _ in range(STEPS):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(train.x), train.y).backward()
        optimizer.step()
    error = nn.functional.mse_loss(network.eval()(held_out.x), held_out.y).detach()
    return float((1 - error / held_out.y.square().mean()).nan_to_num(-torch.inf))
