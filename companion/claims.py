"""Claims as records, whose verdicts are computed from measurements."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mlpinit_core.lab.stats import Estimate

HOLDS = "holds"
FAILS = "does not hold"
UNCHECKED = "not checked"
OURS = "ours"  # in the place of a section of the paper
KINDS = ("exact", "sampled", "trained")


@dataclass(frozen=True)
class Claim:
    id: str
    statement: str
    where: str  # the place in the paper or the note, or OURS
    kind: str  # one of KINDS
    measure: str
    measured: Estimate | None
    verdict: str
    expected: str  # the verdict that the notebook's prose explains

    @property
    def surprising(self) -> bool:
        return self.verdict != self.expected


#: Each notebook's claims, by its number.
Published = dict[str, list[Claim]]


def only_if(condition: str) -> str:
    return f"holds only if {condition}"


def judge(holds: object, otherwise: tuple[str, object] = ("", False)) -> str:
    """The verdict. `otherwise` is a narrower one from `only_if`, and whether that one is true."""
    if holds:
        return HOLDS
    narrower_verdict, narrower_holds = otherwise
    return narrower_verdict if narrower_holds else FAILS


def save(claims: Sequence[Claim], path: Path) -> None:
    records = [asdict(claim) for claim in claims]
    path.write_text(json.dumps(records, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def load(figures: Path) -> Published:
    published = {}
    for path in sorted(figures.glob("*_claims.json")):
        number = path.name.removesuffix("_claims.json")
        published[number] = [_from_record(record) for record in json.loads(path.read_bytes())]
    return published


def table(claims: Iterable[Claim], *, verdicts: bool = True) -> str:
    """In Markdown: a table of the authors' claims, and then one of ours."""
    claims = list(claims)
    parts = {
        "The author's claim": [claim for claim in claims if claim.where != OURS],
        "Our own claim": [claim for claim in claims if claim.where == OURS],
    }
    return "\n\n".join(_table(title, part, verdicts) for title, part in parts.items() if part)


def _table(title: str, claims: list[Claim], verdicts: bool) -> str:
    rows = [[title, "Measured", "Verdict"], ["---"] * 3]
    for claim in claims:
        statement = claim.statement + ("" if claim.where == OURS else f" ({claim.where})")
        measured = f"{claim.measure}: {claim.measured}" if claim.measured else claim.measure
        verdict = f"**{claim.verdict}**"
        if claim.surprising:
            verdict += " (not what the text explains)"
        rows.append([statement, measured, verdict if verdicts else "–"])
    return "\n".join(_markdown_row(row) for row in rows)


def _from_record(record: dict[str, Any]) -> Claim:
    if record["measured"]:
        record["measured"] = Estimate(**record["measured"])
    return Claim(**record)


def _markdown_row(cells: Sequence[str]) -> str:
    escaped = [cell.replace("|", r"\|") for cell in cells]
    return f"| {' | '.join(escaped)} |"
