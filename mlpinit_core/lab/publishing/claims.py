"""Claims as records, whose verdicts are computed from measurements."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..stats import Estimate

HOLDS, FAILS, UNCHECKED = "holds", "does not hold", "not checked"


@dataclass(frozen=True)
class Claim:
    id: str
    statement: str
    where: str  # the place in the paper or the note, or "ours"
    kind: str  # "exact", "sampled" or "trained"
    measure: str
    measured: Estimate | None
    verdict: str
    expected: str  # the verdict that the notebook's prose explains

    @property
    def surprising(self) -> bool:
        return self.verdict != self.expected


def only_if(condition: str) -> str:
    return f"holds only if {condition}"


def judge(holds: object, otherwise: tuple[str, object] = ("", False)) -> str:
    """The verdict on a claim. `otherwise` is a narrower verdict from `only_if`, and whether that one is true."""
    return HOLDS if holds else otherwise[0] if otherwise[1] else FAILS


def save(claims: Sequence[Claim], path: Path) -> None:
    path.write_text(json.dumps(list(map(asdict, claims)), indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def load(figures: Path) -> dict[str, list[Claim]]:
    """The published claims, by notebook number."""
    return {
        path.name[:2]: [
            Claim(**record | {"measured": record["measured"] and Estimate(**record["measured"])})
            for record in json.loads(path.read_bytes())
        ]
        for path in sorted(figures.glob("*_claims.json"))
    }


def table(claims: Iterable[Claim], *, verdicts: bool = True) -> str:
    """In Markdown."""
    rows = [["Claim", "Measured", "Verdict"], ["---"] * 3]
    for claim in claims:
        verdict = f"**{claim.verdict}**" + " (not what the text explains)" * claim.surprising
        measured = f"{claim.measure}: {claim.measured}" if claim.measured else claim.measure
        rows.append([f"{claim.statement} ({claim.where})", measured, verdict if verdicts else "–"])
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)
