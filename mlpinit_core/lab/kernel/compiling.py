"""How the kernel is compiled, and kept between runs."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import intrinsic

# No sum is reordered, and NaN keeps its meaning, so that divergence shows.
OPTIONS: Any = {"fastmath": {"contract"}, "error_model": "numpy"}
_DIGEST_LENGTH = 12
_WIDEST_VECTORS = '"prefer-vector-width"="512"'

compiled = numba.njit(**OPTIONS)
#: For a stage with one caller, which would otherwise be optimised twice: alone, and again there.
inlined = numba.njit(inline="always", **OPTIONS)


@intrinsic
def use_widest_vectors(typing: Any) -> Any:
    """For the caller's loops. On Intel's processors LLVM would otherwise use half of a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        set.add(builder.function.attributes, _WIDEST_VECTORS)  # their own `add` knows fewer names

    return numba.types.void(), generate


def cached(function: Callable[..., None]) -> Callable[..., None]:
    """Compile it, and keep it on disk if there is a folder to write to."""
    # numba notices edits to the function's own file only. But it files the result under this name.
    sources = sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    function.__qualname__ += f"_{digest[:_DIGEST_LENGTH]}"
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # a read-only install, and no home: compile in each process
        return compiled(function)
