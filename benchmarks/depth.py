"""A deep sigmoid network from `critical`, beside the changes that an expert would make."""

from collections.abc import Iterator

from companion.cache import cache_folder
from companion.experiments import Bench
from companion.protocol import Protocol
from companion.words import plain
from mlpinit_lab.comparison.stats import geometric_mean, ratio
from mlpinit_lab.devices import CPU

from .markdown import heading, row

_SEEDS = range(5)
_STARTS = ["critical", "default + skips", "default + norm"]
_PROTOCOL = Protocol(
    (32,) * 20, scaling="unit cube", steps=1000, rates=(0, 0.003, 0.01, 0.03), rows=300
)


def depth_table() -> Iterator[str]:
    title = f"Twenty sigmoid layers on the wave, {len(_SEEDS)} seeds"
    yield heading(title, "Start", "Test error", "Divided by that of `critical`")
    bench = Bench(CPU, cache_folder())
    errors = {name: bench.tuned(["wave"], [name], _SEEDS, _PROTOCOL)["test"] for name in _STARTS}
    for start, each in errors.items():
        yield row(start, plain(geometric_mean(each)), plain(ratio(each, errors["critical"])))
