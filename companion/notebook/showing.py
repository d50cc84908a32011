"""Sentences, tables and source, as a cell's output."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from IPython.display import display

from ..words import plain, sentence


def markdown(text: str) -> None:
    # The plain text is what nbval compares.
    display({"text/markdown": text, "text/plain": text}, raw=True)


def say(template: str, **values: object) -> None:
    """Show a sentence with measured numbers in it."""
    markdown(sentence(template, **values))


def source(function: Callable) -> None:
    markdown(f"```python\n{inspect.getsource(function)}```")


def table(rows: Mapping[Any, Mapping[Any, object]], corner: str | None = None) -> pd.DataFrame:
    """Tabulate the entries, with numbers to two digits. `corner` says what the columns are."""
    cells = {name: {key: plain(value) for key, value in row.items()} for name, row in rows.items()}
    return pd.DataFrame(cells).T.fillna("").rename_axis(columns=corner)
