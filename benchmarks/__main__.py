"""Print every table as it is measured, and save them all in build/benchmark.md."""

import argparse
import platform
from collections.abc import Iterator

import joblib
import torch

from companion.paths import BUILD
from companion.settings import DEVICES, read_device

from . import calibration, fitted, initializing, scaling, training


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    try:
        device = read_device(parser.parse_args().device).type
    except ValueError as error:
        parser.error(str(error))

    lines = []
    for line in report(device):
        print(line, flush=True)
        lines.append(line)
    BUILD.mkdir(exist_ok=True)
    (BUILD / "benchmark.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def report(device: str) -> Iterator[str]:
    versions = f"Python {platform.python_version()} and PyTorch {torch.__version__}"
    yield f"Measured on {hardware(device)}, with {versions}."
    yield from training.speed_table(device)
    yield from training.growth_table(device)
    yield from initializing.wide_layers_table()
    yield from initializing.many_rows_table()
    yield from scaling.scaling_table()
    yield from initializing.fitted_cost_table()
    for table in fitted.tables().values():
        yield from table
    yield from calibration.calibration_table()


def hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return f"{joblib.cpu_count()} {platform.machine()} cores"


if __name__ == "__main__":
    main()
