"""The starts that `compare` is asked for: methods, with options, and the caller's own functions."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mlpinit_core import METHODS, initialize
from mlpinit_core.internal import (
    Inputs,
    ModelCopy,
    Score,
    choose,
    isolated,
    read_method,
    reseeded,
    tree_map_only,
    varies,
)

from ..devices import CPU, moved
from .splits import Part

DEFAULT = "pytorch"
_ARGUMENTS = ("activation", "output_activation", "layers")  # those of `initialize` that may be set

#: Takes the model, and then the training rows if it has parameters for them.
Initializer = Callable[..., object]
MethodSpec = str | tuple[str, Mapping[str, Any]] | Initializer

_PLAINLY = 20  # a factor by which no usual start misses the size that suits its rows


@dataclass(frozen=True)
class Candidate:
    method: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    function: Initializer | None = None

    def build(
        self, make_model: Callable[[], nn.Module], rows: Part, loss: str | Score | None, seed: int
    ) -> nn.Module:
        # Twice the seed, because the global state takes the next number.
        with isolated(2 * seed) as generator:
            model = self.after_function(moved(make_model(), CPU), rows)
        if self.method:
            method = METHODS[self.method]
            y = rows.y if method.needs_y or method.reads_y else None
            initialize(
                model, self.method, x=rows.x, y=y, loss=loss, generator=generator, **self.options
            )
        return model

    def rebuilt(
        self, make_model: Callable[[], nn.Module], rows: Part, start: nn.Module, seed: int
    ) -> nn.Module:
        """Return a new model with the start's weights, on the device that the caller chose."""
        with reseeded(2 * seed + 1), torch.no_grad():
            model = self.after_function(make_model(), rows)
        model.load_state_dict(start.state_dict())
        return model

    def after_function(self, model: nn.Module, rows: Part) -> nn.Module:
        if not self.function:
            return model
        device = next(model.parameters()).device
        x, y = tree_map_only(Tensor, lambda each: each.to(device, copy=True), _as_given(rows))
        given = {"x": x, "y": y}
        result = self.function(model, **{name: given[kind] for name, kind in self.wants.items()})
        return result if isinstance(result, type(model)) else model

    @property
    def wants(self) -> dict[str, str]:
        """The function's parameters that take x or y: by those names, or else in that order."""
        _, *parameters = inspect.signature(self.function or (lambda _: None)).parameters.values()
        named = {each.name: each.name for each in parameters if each.name in ("x", "y")}
        others = [
            each.name
            for each in parameters
            if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
            if each.name not in named
        ]
        return named | dict(zip(others, [kind for kind in "xy" if kind not in named], strict=False))

    @property
    def trains(self) -> bool:
        """Whether the start is itself trained on the targets."""
        refines = self.method is not None and METHODS[self.method].options.get("refine", False)
        return self.options.get("refine", refines)


def _as_given(rows: Part) -> tuple[Any, Any]:
    """Return x and y as `initialize` takes them, with several inputs in a tuple or a dict."""
    if not isinstance(rows.x, Inputs):
        return rows.x, rows.y
    return rows.x.kwargs or (rows.x.args if len(rows.x.args) > 1 else rows.x.args[0]), rows.y


def read_candidates(
    methods: Iterable[MethodSpec] | Mapping[str, MethodSpec], baseline: str
) -> dict[str, Candidate]:
    """Return the starts by label, with the baseline first."""
    if isinstance(methods, str) or callable(methods):
        raise TypeError(f"methods must be a list or a dict, such as [{methods!r}].")
    if not isinstance(methods, Mapping):
        methods = _labelled(methods)
    candidates = {str(label): _candidate(given) for label, given in methods.items()}
    choose(baseline, {**candidates, **METHODS}, "baseline")
    return {baseline: Candidate(baseline)} | candidates


def _labelled(methods: Iterable[MethodSpec]) -> dict[str, MethodSpec]:
    labelled: dict[str, MethodSpec] = {}
    for given in methods:
        if labelled.setdefault(_label(given), given) != given:
            raise ValueError(
                f"Two of the methods would be called {_label(given)!r}. "
                "Give methods as a dict, from a label to each."
            )
    return labelled


def _label(given: MethodSpec) -> str:
    if callable(given):
        return getattr(given, "__name__", type(given).__name__)
    candidate = _candidate(given)
    options = ", ".join(f"{name}={value}" for name, value in candidate.options.items())
    return f"{candidate.method} ({options})" if options else str(candidate.method)


def is_rule(function: Callable) -> bool:
    """Whether it draws one layer, by its first parameter. A start takes the model there."""
    first = next(iter(inspect.signature(function).parameters), "x")
    return first in ("x", "y", "inputs", "units", "generator")


def _candidate(given: MethodSpec) -> Candidate:
    if callable(given):
        if is_rule(given):
            raise TypeError(
                "A function for compare takes the model first. To race a rule, pass "
                "lambda model, x, y: initialize(model, rule, x=x, y=y)."
            )
        return Candidate(function=given)
    if isinstance(given, str):
        return Candidate(choose(given, METHODS, "method"))
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], Mapping)):
        raise TypeError(
            f"A method is a name, a pair (name, options) or a function of a model, not {given!r}."
        )
    name, options = given
    own = {key: value for key, value in options.items() if key not in _ARGUMENTS}
    read_method(choose(name, METHODS, "method"), own)
    return Candidate(name, options)


def build_starts(
    candidates: dict[str, Candidate],
    make_model: Callable[[], nn.Module],
    parts: list[Part],
    loss: str | Score | None,
) -> tuple[dict[str, list[nn.Module]], dict[str, str], list[str]]:
    """Return each method's model for each seed, why any others refused, and notes."""

    def build(candidate: Candidate) -> list[nn.Module]:
        return [candidate.build(make_model, rows, loss, seed) for seed, rows in enumerate(parts)]

    models, refused, notes = {}, {}, []
    for label, candidate in candidates.items():
        try:
            models[label] = build(candidate)
        except ValueError as refusal:
            if candidate.method is None:  # the caller's own error
                raise
            if label == DEFAULT:
                models[label] = build(Candidate())
                notes.append("Some layers cannot be set, so the default is the model as built.")
            elif label == next(iter(candidates)):
                raise ValueError(f"The baseline {label!r} cannot run. {refusal}") from None
            else:
                refused[label] = str(refusal)
        if candidate.trains and label in models:
            notes.append(
                f"{label!r} includes training of its own, so its gain is not a start's alone."
            )
    return models, refused, notes


def check_own_starts(
    candidates: dict[str, Candidate], models: dict[str, list[nn.Module]], raw: Part, scaled: Part
) -> None:
    """Refuse a function that was not handed the rows, and was made for their own units."""
    for label, candidate in candidates.items():
        is_blind = candidate.function and len(candidate.wants) < 2
        if is_blind and _suits_raw_rows_only(models[label][0], raw, scaled):
            raise ValueError(
                f"The start {label!r} suits the rows in their own units, but compare trains on "
                "standardised ones. Write it as start(model, x, y), which gets those, or pass "
                "standardise=False."
            )


def _suits_raw_rows_only(model: nn.Module, raw: Part, scaled: Part) -> bool:
    """Whether this start was plainly made for the rows in their own units."""
    copy = ModelCopy(model)
    x = scaled.x if isinstance(scaled.x, Inputs) else Inputs((scaled.x,), {})
    before, after = copy.layer_inputs(raw.x), copy.layer_inputs(x)
    for name in list(before)[:1]:
        layer = copy.layers[name]
        if _suited_share(layer(before[name])) > 0.8 > 0.5 > _suited_share(layer(after[name])):
            return True
        if _imbalance(layer, after[name]) > _PLAINLY * _imbalance(layer, before[name]):
            return True
    if raw.y.mean(dtype=torch.float64).abs() < _PLAINLY or scaled.y.double().mean().abs() > 1:
        return False
    return bool((copy.run(x).mean() / raw.y.mean() - 1).abs() < 0.5)  # it starts at the raw mean


def _suited_share(sums: Tensor) -> float:
    """Return the share of units whose hyperplane cuts the rows, with sums of a usual size."""
    cuts = (sums.amin(0) < 0) & (sums.amax(0) > 0)
    return float((cuts & (sums.std(0) > 1 / _PLAINLY) & (sums.std(0) < _PLAINLY)).double().mean())


def _imbalance(layer: nn.Linear, rows: Tensor) -> float:
    """Return how many times more the loudest input moves the layer than the quietest does."""
    effects = (layer.weight.norm(dim=0) * rows.std(0))[varies(rows)]
    return float(effects.max() / effects.min()) if len(effects) else 1.0
