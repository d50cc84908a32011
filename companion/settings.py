"""The settings PROFILE and DEVICE, as make and the notebooks give them."""

import torch

from mlpinit_core.internal import choose
from mlpinit_lab.devices import pick_device

PROFILES = ("full", "quick")
DEVICES = ("auto", "cpu", "cuda")


def is_full(profile: str) -> bool:
    return choose(profile, PROFILES, "PROFILE") == "full"


def read_device(device: str) -> torch.device:
    choose(device, DEVICES, "DEVICE")
    return pick_device(None if device == "auto" else device)
