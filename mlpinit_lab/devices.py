"""Choose where to compute."""

import warnings

import torch
from torch import Tensor, nn

from mlpinit_core.internal import tensors_in, tree_map_only

CPU = torch.device("cpu")


def pick_device(device: str | torch.device | None) -> torch.device:
    """Return the device that was asked for, or for None a GPU if one works."""
    if device is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if fault := _fault_of(torch.device("cuda")):
            message = f"The GPU cannot compute ({fault}), so the CPU is used."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return torch.device("cpu" if fault else "cuda")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"Unknown device {device!r}. The choices are: cpu, cuda.")
    asked = f"The device {device!r} was asked for"
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"{asked}, but PyTorch finds no such GPU. Use 'cpu'.")
    if kind == "cuda" and (fault := _fault_of(torch.device(device))):
        raise ValueError(f"{asked}, but it cannot compute ({fault}). Use 'cpu'.")
    return torch.device(device)


def moved(model: nn.Module, device: torch.device) -> nn.Module:
    """Move the model in place, with the tensors in plain attributes that `to` leaves behind."""
    for module in model.to(device).modules():
        for name, value in vars(module).items():
            if any(tensor.device.type != device.type for tensor in tensors_in(value)):
                vars(module)[name] = tree_map_only(Tensor, lambda each: each.to(device), value)
    return model


def _fault_of(device: torch.device) -> str | None:
    """Say why this GPU cannot compute, if it cannot.

    PyTorch calls a card available even if this build has no kernels for it, or it is full.
    """
    try:
        ones = torch.ones(1, 2, 2, device=device)
        torch.bmm(ones, ones).sum().item()  # reading the result waits for any error
    except Exception as error:  # a driver's faults come as several types
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None
