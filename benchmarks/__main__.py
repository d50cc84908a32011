"""Measure each table, print it, and write it in its place in docs/measurements.md."""

import argparse
import platform
from collections.abc import Iterator
from itertools import chain

import joblib
import torch

from companion.paths import MEASUREMENTS
from companion.settings import DEVICES, read_device

from . import (
    aligned,
    calibration,
    depth,
    fitted,
    plain_call,
    regressors,
    scaling,
    searching,
    training,
    trust,
)
from .markdown import write_table


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    parser.add_argument("tables", nargs="*", help="by default, all")
    asked = parser.parse_args()
    try:
        device = read_device(asked.device).type
    except ValueError as error:
        parser.error(str(error))
    known = tables(device)
    if unknown := set(asked.tables) - set(known):
        parser.error(f"Unknown table {min(unknown)!r}. The choices are: {', '.join(known)}.")

    versions = f"Python {platform.python_version()} and PyTorch {torch.__version__}"
    for name in asked.tables or known:
        lines = []
        for line in chain(known[name], [f"\nMeasured on {hardware(device)}, with {versions}."]):
            print(line, flush=True)
            lines.append(line)
        write_table(MEASUREMENTS, name, lines)


def tables(device: str) -> dict[str, Iterator[str]]:
    """Return each table by name. It is measured as it is read."""
    return {
        "targets": plain_call.targets_table(),
        "cells": plain_call.cells_table(),
        "experts": plain_call.experts_table(),
        "rivals": plain_call.rivals_table(),
        "speed": training.speed_table(device),
        "search": searching.search_table(device),
        "scaling": scaling.scaling_table(),
        "calibration": calibration.calibration_table(),
        "cost": aligned.cost_table(),
        "images": aligned.image_table(),
        "depth": depth.depth_table(),
        "process": fitted.process_table(),
        "regressors": regressors.regressors_table(),
        "wave": regressors.wave_table(),
        "noise": fitted.noise_table(),
        "bars": trust.bars_table(),
        "failed": trust.failed_runs_table(),
        "outputs": trust.outputs_table(),
        "time": fitted.time_table(),
        "seconds": regressors.seconds_table(),
        "further": fitted.further_training_table(),
        "size": fitted.size_table(),
    }


def hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return f"{joblib.cpu_count()} {platform.machine()} cores"


if __name__ == "__main__":
    main()
