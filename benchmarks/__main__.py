import argparse
import platform
from collections.abc import Iterator
from pathlib import Path

import joblib
import torch

from mlpinit_core.lab.training import pick_device

from . import initializing, training
from .measuring import alone


def heading(title: str, *columns: str) -> str:
    return f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|"


def trainer_lines(device: str) -> Iterator[str]:
    count = 1024 if device == "cuda" else 32
    yield heading(f"Training {count} networks", "Network", "Trainer", "Model-steps a second", "× stock", "Peak MiB")
    for name, widths, steps, peers in [
        ("1-100-1", [1, 100, 1], 4000, ["torch.func.vmap", "torch.compile"]),
        ("3-300-3", [3, 300, 3], 1000, ["torch.func.vmap", "torch.compile"]),
        ("50 layers of 32", [2, *[32] * 50, 1], 50, []),
    ]:
        found = {
            t: alone(training.speed, t, widths, count, 1000, steps, device) for t in ["stock loop", *peers, "train"]
        }
        for trainer, (rate, peak) in found.items():
            yield f"| {name} | {trainer} | {rate:,.0f} | {rate / found['stock loop'][0]:.1f} | {peak:,.0f} |"

    yield heading("Growth of `train`, 100 steps", "Networks", "Rows", "Network", "Seconds", "Peak MiB")
    for networks, rows, width in [(100, 1000, 300), (1000, 1000, 300), (100, 10_000, 300), (100, 1000, 3000)]:
        rate, peak = alone(training.speed, "train", [3, width, 3], networks, rows, 100, device)
        yield f"| {networks:,} | {rows:,} | 3-{width}-3 | {networks * 100 / rate:.1f} | {peak:,.0f} |"


def initializer_lines() -> Iterator[str]:
    yield heading("Initializing layers of 1000 units", "Method", "Layers", "Rows", "Seconds", "Against")
    for layers, rows in [(10, 1000), (10, 10_000)]:
        took, forward = alone(initializing.anchored, layers, rows)
        yield f"| anchored | {layers} | {rows:,} | {took:.2f} | {took / forward:.1f} float64 forward passes |"
    for layers in (1, 10):
        name, took, normal = alone(initializing.data_free, layers)
        yield f"| slowest without data: {name} | {layers} | | {took:.3f} | {took / normal:.1f} × float64 `normal_` |"

    yield heading("`anchored` on a long table of 100 columns", "Rows", "Seconds", "MiB beyond the rows")
    for rows in (100_000, 1_000_000):
        yield "| {:,} | {:.2f} | {:,.0f} |".format(rows, *alone(initializing.long_table, rows))

    columns = ["Task", "Inputs", "fitted", "2000 stock steps", "Levenberg–Marquardt, 100 steps", "L-BFGS, 2000 calls"]
    yield heading("Seconds for `fitted` and its rivals, at 600 rows and 100 units", *columns)
    for task in ["Franke", "Ishigami", "Friedman 1", "fair"]:
        yield "| {} | {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} |".format(task, *alone(initializing.fitted_cost, task))

    yield heading("`fitted` at size", "Rows", "Inputs", "Units", "Outputs", "Seconds", "Peak MiB", "Selected, and")
    for size in [
        (10_000, 8, 100, 1),
        (600, 8, 1000, 1),
        (600, 8, 100, 10),
        (10_000, 8, 1000, 1),
        (10_000, 8, 1000, 10),
    ]:
        yield "| {:,} | {} | {} | {} | {:.1f} | {:,.0f} | {} |".format(*size, *alone(initializing.fitted_size, *size))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("benchmarks")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    asked = parser.parse_args().device
    try:
        device = pick_device(None if asked == "auto" else asked).type
    except ValueError as error:
        parser.error(str(error))
    hardware = torch.cuda.get_device_name() if device == "cuda" else f"{joblib.cpu_count()} {platform.machine()} cores"
    lines = [f"Measured on {hardware}, with Python {platform.python_version()} and PyTorch {torch.__version__}."]
    print(lines[0])
    for part in (trainer_lines(device), initializer_lines()):
        for line in part:
            print(line, flush=True)
            lines.append(line)
    Path("build").mkdir(exist_ok=True)
    Path("build/benchmark.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
