"""Choose where to compute."""

import torch


def pick_device(device: str | torch.device | None) -> torch.device:
    """The device that was asked for, or for None a GPU if there is one."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"Unknown device {device!r}. The choices are: cpu, cuda.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"The device {device!r} was asked for, but PyTorch finds no such GPU. Use 'cpu'."
        )
    return torch.device(device)
