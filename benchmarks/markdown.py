"""The lines of a Markdown table, and its place on a page."""

from pathlib import Path

from companion.publishing import write_all


def heading(title: str, *columns: str) -> str:
    rule = "|---" * len(columns) + "|"
    return f"\n**{title}**\n\n{row(*columns)}\n{rule}"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def write_table(page: Path, name: str, lines: list[str]) -> None:
    """Replace what stands between <!-- name --> and <!-- /name -->, and nothing else."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise ValueError(f"{page.name} has no place for this table. Add {opening} and {closing}.")
    write_all({page: "\n".join([before + opening, *lines, "", closing + after]).encode()})
