"""The losses that `initialize`, `diagnose` and `compare` take, by name or as a function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._data.inputs import Inputs
from ._model.copying import exact_copy
from ._model.wiring import Wiring
from ._text import choose
from ._torch import tree_map_only

Score = Callable[[Any, Tensor], Tensor]

_NAMES = ("mse", "cross_entropy", "binary_cross_entropy")


@dataclass(frozen=True)
class Loss:
    title: str
    value: Score
    accuracy: Score | None = None
    check: Callable[[Any, Tensor], None] = lambda output, y: None  # of the targets, once


def checked_loss(loss: str | Score | None) -> str | Score | None:
    """Refuse what is neither a function nor a name that we know."""
    if isinstance(loss, type):
        raise TypeError(f"loss is a class. Pass an instance of it: {loss.__name__}().")
    return loss if loss is None or callable(loss) else choose(loss, _NAMES, "loss")


def read_loss(loss: str | Score, wiring: Wiring) -> Loss:
    """Return the loss of this name or function, for the traced model.

    A model that ends in a softmax or a sigmoid gives probabilities, and any other logits.
    """
    checked_loss(loss)
    if callable(loss):
        return Loss(
            "loss",
            partial(_on_cpu, exact_copy(loss).cpu() if isinstance(loss, nn.Module) else loss),
        )
    if loss == "mse":
        return SQUARED_ERROR
    last = [*wiring.calls.values()][-1]
    if loss == "cross_entropy":
        return _cross_entropy(_log if "softmax" in last.mixers else _as_it_is)
    is_probability = last.activation is not None and last.activation.name == "sigmoid"
    return _binary_cross_entropy(_logit if is_probability else _as_it_is)


def _on_cpu(loss: Score, output: Any, y: Tensor) -> Tensor:
    """Compute the caller's loss on the CPU.

    The caller's loss may hold tensors that we cannot move, such as class weights.
    """
    output = tree_map_only(Tensor, Tensor.cpu, output)
    return loss(output, _shaped_like(output, y.cpu())).mean()


def guess_loss(wiring: Wiring, y: Tensor, x: Inputs) -> tuple[str, Tensor] | None:
    """Return the name of the loss that y suggests, and y as that loss takes it.

    Labels mean cross-entropy, zeros and ones mean binary cross-entropy, and other numbers mean
    squared error. Return None if y does not pair with the model's output.
    """
    output = wiring.output
    if not isinstance(output, Tensor) or not output.ndim:
        return None
    if not is_like(output, y):
        may_be_autoencoder = output.numel() == x.rows[0].numel()
        labels = _labels(y, output, needs_all=may_be_autoencoder)
        if labels is None:
            return None
        y = torch.zeros_like(output).scatter_(-1, labels, 1)
    y = y.reshape(output.shape).double()
    if not is_binary(y):
        return "mse", y
    # A function that ends the model keeps its outputs from being logits.
    ending = [*wiring.calls.values()][-1].activation
    if ending:
        return "binary_cross_entropy" if ending.name == "sigmoid" else "mse", y
    is_one_hot = y.ndim > 1 and y.shape[-1] > 1 and (y.sum(-1) == 1).all()
    return "cross_entropy" if is_one_hot else "binary_cross_entropy", y


def _labels(y: Tensor, output: Tensor, *, needs_all: bool) -> Tensor | None:
    """Return y as positions among the outputs, if it holds whole numbers with an output for each.

    A sample may miss some classes. But an autoencoder's loader holds labels too, for few outputs.
    """
    classes, ranks = y.unique(return_inverse=True)
    count = output.shape[-1]
    if output.ndim < 2 or not is_like(output[..., 0], y) or (classes != classes.long()).any():
        return None
    if len(classes) == count:
        return ranks.view(*output.shape[:-1], 1)
    are_positions = classes[0] >= 0 and count / 2 <= classes[-1] < count
    return y.long().view(*output.shape[:-1], 1) if are_positions and not needs_all else None


def is_like(output: Any, y: Tensor) -> bool:
    """Whether there is one target for each output."""
    return isinstance(output, Tensor) and output.squeeze().shape == y.squeeze().shape


def is_binary(y: Tensor) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _squared_error(output: Tensor, y: Tensor) -> Tensor:
    return functional.mse_loss(output, _shaped_like(output, y))


def _check_regression(output: Any, y: Tensor) -> None:
    advice = (
        "The loss 'mse' is for regression, with one target for each output. "
        "For class labels, pass loss='cross_entropy'."
    )
    _check_shapes(output, y, advice)


SQUARED_ERROR = Loss("mean squared error", _squared_error, check=_check_regression)


def _cross_entropy(logits: Callable[[Tensor], Tensor]) -> Loss:
    def as_rows(output: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        classes = output.shape[-1]
        targets = (
            y.reshape(-1, classes).to(output) if y.shape == output.shape else y.flatten().long()
        )
        return logits(output).reshape(-1, classes), targets

    def value(output: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(*as_rows(output, y))

    def accuracy(output: Tensor, y: Tensor) -> Tensor:
        scores, targets = as_rows(output, y)
        labels = targets.argmax(1) if targets.ndim > 1 else targets
        return (scores.argmax(1) == labels).double().mean()

    return Loss("cross-entropy", value, accuracy, _check_labels)


def _check_labels(output: Any, y: Tensor) -> None:
    _check_tensor(output)
    classes = output.shape[-1] if output.ndim > 1 else 1
    if classes == 1:
        raise ValueError(
            "'cross_entropy' needs an output for each class, but the model has one. "
            "Pass loss='binary_cross_entropy'."
        )
    if y.shape[1:] == output.shape[1:]:
        _check_probabilities(y)
        return
    _check_shapes(output[..., 0], y, "Give one class label for each row.")
    if (y != y.long()).any() or y.min() < 0 or y.max() >= classes:
        raise ValueError(
            f"The model has {classes} outputs, so y must hold the labels 0 to {classes - 1}, but "
            f"it runs from {float(y.min()):g} to {float(y.max()):g}. Number the classes from 0."
        )


def _binary_cross_entropy(logits: Callable[[Tensor], Tensor]) -> Loss:
    def value(output: Tensor, y: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits(output), _shaped_like(output, y))

    def accuracy(output: Tensor, y: Tensor) -> Tensor:
        return ((logits(output) > 0) == (_shaped_like(output, y) > 0.5)).double().mean()

    def check(output: Any, y: Tensor) -> None:
        _check_shapes(output, y, "With an output for each class, pass loss='cross_entropy'.")
        _check_probabilities(y)

    return Loss("binary cross-entropy", value, accuracy, check)


def _check_probabilities(y: Tensor) -> None:
    if y.min() < 0 or y.max() > 1:
        raise ValueError(
            f"y must lie between 0 and 1 for this loss, but it runs from {float(y.min()):g} to "
            f"{float(y.max()):g}. Code the classes as 0 and 1."
        )


def _check_tensor(output: Any) -> None:
    if not isinstance(output, Tensor):
        raise TypeError(
            f"The model must return one tensor, not a {type(output).__name__}. "
            "For any other output, pass a function of output and target as loss=."
        )


def _check_shapes(output: Any, y: Tensor, advice: str) -> None:
    """Refuse targets whose rows differ in shape from the output's, which has only a few rows."""
    _check_tensor(output)
    if output.squeeze().shape != y[: len(output) if output.ndim else 1].squeeze().shape:
        raise ValueError(
            f"For each row the model's output has shape {tuple(output.shape[1:])}, "
            f"but y has {tuple(y.shape[1:])}. {advice}"
        )


def _shaped_like(output: Any, y: Tensor) -> Tensor:
    """Give y the output's shape and dtype, if it has one target for each output.

    A vector of targets against a column of outputs would broadcast to a square.
    """
    return y.reshape(output.shape).to(output.dtype) if is_like(output, y) else y


def _as_it_is(output: Tensor) -> Tensor:
    return output


CROSS_ENTROPY = _cross_entropy(_as_it_is)


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()


def _logit(probabilities: Tensor) -> Tensor:
    return probabilities.logit(torch.finfo(probabilities.dtype).eps)
