"""The arguments of one call of a model, and how `forward`'s signature says to read them.

For a model of several arguments, a tuple holds them in order and a dict by name. For a model of
one, a dict holds that argument if it has an entry of the argument's name, and otherwise is the
argument. A Sequential takes the one entry that is no target. A tuple is then rows, unless its
arrays differ in shape. Of several arrays, those as long as the first hold the rows, and any other
is passed whole.
"""

import inspect
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import torch
from torch import Tensor, nn

from .._torch import tree_leaves, tree_map_only
from .arrays import CheckedArray

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_STARRED = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
_TARGET_KEYS = ("y", "target", "targets", "label", "labels")
_MAX_ARGUMENTS = 8  # more items than this are sequences of uneven length


@dataclass(frozen=True)
class Inputs:
    """The arrays that are as long as the first hold the rows. All rows share the rest."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def arrays(self) -> list[Any]:
        leaves = tree_leaves((self.args, self.kwargs))
        return [leaf for leaf in leaves if _is_array(leaf)]

    @property
    def rows(self) -> list[Any]:
        return [array for array in self.arrays if len(array) == len(self)]

    @property
    def is_one_array(self) -> bool:
        return not self.kwargs and len(self.args) == 1 and _is_array(self.args[0])

    def __len__(self) -> int:
        return len(self.arrays[0])

    def map(self, function: Callable[[Any], Any]) -> "Inputs":
        def apply(leaf: Any) -> Any:
            return function(leaf) if _is_array(leaf) else leaf

        return Inputs(*tree_map_only((Tensor, CheckedArray), apply, (self.args, self.kwargs)))

    def map_rows(self, function: Callable[[Any], Any]) -> "Inputs":
        count = len(self)
        return self.map(lambda array: function(array) if len(array) == count else array)

    def with_rows(self, tensors: list[Tensor]) -> "Inputs":
        """Return the same call, with these in the place of `rows`."""
        remaining = iter(tensors)
        return self.map_rows(lambda _: next(remaining))

    def __getitem__(self, rows: Tensor | slice) -> "Inputs":
        return self.map_rows(lambda array: array[rows])

    def to(self, device: torch.device) -> "Inputs":
        return self.map(lambda tensor: tensor.to(device))

    def feed(self, model: nn.Module) -> Any:
        return model(*self.args, **self.kwargs)

    @property
    def shapes(self) -> str:
        return " and ".join(str(tuple(tensor.shape)) for tensor in self.arrays)


class Signature:
    """What a model's `forward` takes."""

    def __init__(self, model: nn.Module) -> None:
        parameters = inspect.signature(model.forward).parameters.values()
        named = [parameter for parameter in parameters if parameter.kind not in _STARRED]
        kinds = {parameter.kind for parameter in parameters}
        self.names = [parameter.name for parameter in named]
        self.required = [each.name for each in named if each.default is _Parameter.empty]
        self.positional = sum(parameter.kind in _POSITIONAL for parameter in named)
        self.takes_more = _Parameter.VAR_POSITIONAL in kinds
        self.takes_any_name = _Parameter.VAR_KEYWORD in kinds
        self.is_sequential = isinstance(model, nn.Sequential)
        self.takes_indices = any(
            isinstance(module, nn.Embedding | nn.EmbeddingBag) for module in model.modules()
        )

    def read(self, x: Any, name: str = "x") -> Inputs:
        """Read `x` as the arguments of a call, and check each of them."""
        if isinstance(x, Inputs):
            inputs = x.map(CheckedArray)
        elif (key := self._key(x)) is not None:
            return self.read(x[key], f"{name}[{key!r}]")
        elif self.holds_keywords(x):
            inputs = Inputs((), self._keywords(x, name))
        elif self._holds_arguments(x):
            inputs = Inputs(_checked(tuple(x), name), {})
        elif isinstance(x, Mapping):
            inputs = Inputs((_checked(x, name),), {})
        elif _holds_unlike_arrays(x):
            inputs = Inputs((_checked(tuple(x), name),), {})
        else:
            inputs = Inputs((CheckedArray.checked(x, name),), {})
        if len(inputs.args) + len(inputs.kwargs) < len(self.required):
            raise ValueError(
                f"The model's forward needs {', '.join(self.required)}. "
                f"Give {name} as a tuple of them in that order, or as a dict by name."
            )
        if not inputs.arrays:
            raise ValueError(f"There are no rows in {name}.")
        return inputs

    def split(self, batch: Any) -> tuple[Any, list[Any]]:
        """Split a loader's batch into `x` and the items that are left over."""
        if self.holds_keywords(batch) and not self.takes_any_name:
            x = {key: value for key, value in batch.items() if key in self.names}
            return x, _targets_among(batch, x)
        if (key := self._key(batch)) is not None:
            return batch[key], _targets_among(batch, [key])
        if not isinstance(batch, tuple | list):
            return batch, []
        needed = len(self.required)
        if needed > 1 and not isinstance(batch[0], tuple | list | Mapping):
            return tuple(batch[:needed]), list(batch[needed:])
        return batch[0], list(batch[1:])

    def as_taken(self, inputs: Inputs) -> Inputs:
        """Make a single array float rows, unless it indexes an Embedding.

        Leave several as given.
        """
        if not inputs.is_one_array:
            return inputs
        (x,) = inputs.args
        if not self.takes_indices:
            x = x.double() if x.ndim > 1 else x.double()[:, None]
        return Inputs((x.double() if x.dtype == torch.bool else x,), {})

    def holds_keywords(self, x: Any) -> bool:
        if not isinstance(x, Mapping):
            return False
        if len(self.required) > 1:
            return True
        takes_several = len(self.names) > 1 or self.takes_any_name
        return takes_several and set(self.required or self.names[:1]) <= set(x)

    def _key(self, x: Any) -> Any:
        """Return where a dict holds the model's one argument, or None if it is that argument."""
        if not isinstance(x, Mapping) or self.holds_keywords(x):
            return None
        keys = [key for key in x if key in self.required]
        if self.is_sequential:  # nobody would think to call its argument "input"
            keys = keys or [key for key in x if key not in _TARGET_KEYS]
        return keys[0] if len(keys) == 1 else None

    def _holds_arguments(self, x: Any) -> bool:
        if not isinstance(x, tuple | list):
            return False
        has_room = self.takes_more or len(x) <= self.positional
        if len(self.required) > 1:
            return has_room or isinstance(x, tuple)
        is_of_tables = isinstance(x, tuple) and all(getattr(item, "ndim", 0) > 1 for item in x)
        fills_options = is_of_tables and 1 < len(x) <= self.positional
        return fills_options or (has_room and _holds_unlike_arrays(x))

    def _keywords(self, x: Mapping[str, Any], name: str) -> dict[str, Any]:
        missing = [key for key in self.required if key not in x]
        unknown = [key for key in x if key not in self.names and not self.takes_any_name]
        if missing or unknown:
            fault = f"lacks {missing[0]!r}" if missing else f"has {unknown[0]!r}"
            raise ValueError(f"{name} {fault}, but forward takes {', '.join(self.names)}.")
        # In forward's order, because the first array says how many rows there are.
        ordered = {key: x[key] for key in [*self.names, *x] if key in x}
        return _checked(ordered, name)


def _targets_among(batch: Mapping, inputs: Container) -> list[Any]:
    rest = {key: value for key, value in batch.items() if key not in inputs}
    return [rest[key] for key in _TARGET_KEYS if key in rest] or list(rest.values())


def _holds_unlike_arrays(x: Any) -> bool:
    """Whether x holds arrays of several shapes, which cannot be the rows of one array."""
    if not isinstance(x, tuple | list) or len(x) > _MAX_ARGUMENTS:
        return False
    shapes = {getattr(item, "shape", None) for item in x}
    return len(shapes) > 1 and any(len(shape or ()) > 1 for shape in shapes)


def _checked(value: Any, name: str) -> Any:
    """Return the same nesting, with each array checked."""
    if isinstance(value, Mapping):
        return {key: _checked(item, f"{name}[{key!r}]") for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_checked(item, f"{name}[{place}]") for place, item in enumerate(value))
    if value is None or isinstance(value, Number | str) or _is_scalar_tensor(value):
        return value
    return CheckedArray.checked(value, name)


def _is_scalar_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | CheckedArray) and not _is_scalar_tensor(value)
