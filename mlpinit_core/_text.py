"""What the user reads: names in messages, and results that print as tables.

Our own words in them are ASCII, so that they print in every locale.
"""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from html import escape


def choose(name: str, known: Collection[str], what: str) -> str:
    """Return `name` if it is one of `known`. Otherwise suggest the nearest."""
    if isinstance(name, str) and name in known:
        return name
    nearest = get_close_matches(str(name).lower(), known)
    hint = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
    choices = ", ".join(known) or "none"
    raise ValueError(f"Unknown {what} {name!r}. {hint}The choices are: {choices}.")


def listed(names: Collection[str], most: int = 5) -> str:
    """List the first few names, and say how many more there are."""
    shown = ", ".join([*names][:most])
    more = len(names) - most
    return f"{shown} and {more} more" if more > 0 else shown


Record = dict[str, object]


class Tabular:
    """Prints as a table of `_records()`, followed by `_sentences()`."""

    def _records(self) -> Sequence[Record]:
        raise NotImplementedError

    def _sentences(self) -> Sequence[str]:
        raise NotImplementedError

    def _cells(self) -> list[list[str]]:
        records = self._records()
        header = [key.replace("_", " ") for key in records[0]]
        rows = [[_cell(value) for value in record.values()] for record in records]
        return [header, *rows]

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *self._sentences()])

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        head = f"<tr>{_tagged('th', header)}</tr>"
        body = "".join(f"<tr>{_tagged('td', row)}</tr>" for row in rows)
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        sentences = _tagged("p", self._sentences())
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{sentences}</div>'


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _tagged(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
