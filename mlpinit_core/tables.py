"""Results that print as tables, in a terminal and in Jupyter."""

from collections.abc import Sequence
from html import escape


class Tabular:
    """Prints `_table()`: records with the same keys, then some sentences."""

    def _table(self) -> tuple[Sequence[dict[str, object]], Sequence[str]]:
        raise NotImplementedError

    def _text(self) -> tuple[list[list[str]], Sequence[str]]:
        records, sentences = self._table()
        header = [key.replace("_", " ") for key in records[0]]
        return [header, *([_cell(value) for value in record.values()] for record in records)], sentences

    def __repr__(self) -> str:
        rows, sentences = self._text()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *sentences])

    def _repr_html_(self) -> str:
        (header, *rows), sentences = self._text()
        body = "".join(f"<tr>{_tagged('td', row)}</tr>" for row in rows)
        table = f"<table><thead><tr>{_tagged('th', header)}</tr></thead><tbody>{body}</tbody></table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{_tagged("p", sentences)}</div>'


def _cell(value: object) -> str:
    return "–" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _tagged(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
