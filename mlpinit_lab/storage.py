"""What a pickled `FittedMLPRegressor` holds, and the one reader of every format.

Format 3 holds the network, which is PyTorch's own, and otherwise dicts, lists and NumPy arrays.
Formats 1 and 2 hold objects of the classes imported below, which must keep their paths. Only their
stored fields are used: they are turned into the dicts of format 3, and read as those are.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlpinit_core.internal import Inputs, LayerReport, Report

from .fitting.neighbours import LocalVariance
from .fitting.network import Block
from .fitting.posterior import Prior
from .fitting.result import ErrorBars, Member
from .fitting.rows import Rows

_OURS = ("report_", "_bars")


def to_stored(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the estimator's attributes, with none of our classes among them."""
    return {name: _plain(value) if name in _OURS else value for name, value in state.items()}


def from_stored(state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the estimator's attributes, from those that any release stored."""
    found = dict(state)
    if "report_" in state:
        report = _plain(state["report_"])
        layers = tuple(LayerReport(**each) for each in report["layers"])
        found["report_"] = Report(**report | {"layers": layers})
    if "_bars" in state:  # format 1 has none
        found["_bars"] = _error_bars(_tensors(_plain(state["_bars"])))
    return found


def _error_bars(bars: dict[str, Any]) -> ErrorBars:
    def member(fields: dict[str, Any]) -> Member:
        prior = fields["prior"]
        prior.pop("variances", None)  # a cache
        if "wild" in prior:  # its name in format 2
            prior["outlier_variance"] = prior.pop("wild")
        for kind in ("hidden", "heads"):
            fields[kind] = [Block(**each) for each in fields[kind]]
        fields["prior"] = Prior(**prior)
        return Member(**fields)

    bars["rows"]["x"] = Inputs(**bars["rows"]["x"])
    bars["rows"] = Rows(**bars["rows"])
    bars["members"] = list(map(member, bars["members"]))
    bars["local"] = tuple(each and LocalVariance(*each) for each in bars.get("local", ()))
    return ErrorBars(**bars)


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.numpy()
    return _each(_plain, vars(value) if is_dataclass(value) else value)


def _tensors(value: Any) -> Any:
    return torch.tensor(value) if isinstance(value, np.ndarray) else _each(_tensors, value)


def _each(convert: Any, value: Any) -> Any:
    """Convert the items of a dict, list or tuple. Return anything else as it is."""
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(convert, value))
    return value
