"""The lines of a Markdown table."""


def heading(title: str, *columns: str) -> str:
    rule = "|---" * len(columns) + "|"
    return f"\n### {title}\n\n{row(*columns)}\n{rule}"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
