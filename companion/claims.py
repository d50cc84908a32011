"""Claims as records. `claims.toml` words them, and the notebooks compute their verdicts."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from mlpinit_core.internal import choose

from .words import sentence

HOLDS = "holds"
FAILS = "does not hold"
UNTOLD = "cannot tell"
OURS = "ours"  # in the place of a section of the paper
NOTE = "note"
KINDS = ("exact", "sampled", "trained")
CATALOGUE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Claim:
    id: str
    statement: str
    where: str  # a section of the paper, NOTE or OURS
    kind: str  # one of KINDS
    found: str  # the measurement, in a sentence
    verdict: str
    expected: str  # the verdict that the notebook's prose explains
    brief: str = ""  # its one figure, for the table of advice
    figure: str = ""  # that figure alone, for the Chinese page

    @property
    def surprising(self) -> bool:
        return self.verdict != self.expected

    @property
    def quoted(self) -> str:
        """Who says what."""
        speakers = {OURS: "Our own claim", NOTE: "The note says"}
        speaker = speakers.get(self.where, f"The paper says ({self.where})")
        return f"*{speaker}:* {self.statement}"

    @property
    def judged(self) -> str:
        remark = " (That is not what the text explains.)" if self.surprising else ""
        return f"**{self.outcome}**{remark} {self.found}"

    @property
    def outcome(self) -> str:
        return "This run cannot tell." if self.verdict == UNTOLD else f"This {self.verdict}."

    def found_in(self, run: str) -> str:
        """Return the outcome and the measurement, for a page that shows two runs."""
        outcome = f"In {run} it {self.verdict}"
        if self.verdict == UNTOLD:
            outcome = f"{run.capitalize()} cannot tell"
        return f"**{outcome}.** {self.found}"


#: Each notebook's claims, by its number.
Published = dict[str, list[Claim]]


def judge(id: str, holds: object, narrowly: object, values: Mapping[str, object]) -> Claim:
    """Give a claim its verdict and its sentences.

    `narrowly` is whether it holds under the catalogue's condition. None means cannot tell.
    """
    entry = CATALOGUE[choose(id, CATALOGUE, "claim")]
    narrower = f"holds only if {entry['only_if']}" if "only_if" in entry else None
    failed = narrower if narrower and narrowly else FAILS
    is_untold = holds is None or (narrowly is None and not holds)
    expected = {True: HOLDS, False: FAILS, UNTOLD: UNTOLD}
    return Claim(
        id,
        entry["says"],
        entry["where"],
        choose(entry["kind"], KINDS, "kind"),
        found=sentence(entry["found"], **values),
        verdict=UNTOLD if is_untold else HOLDS if holds else failed,
        expected=narrower or expected[entry["holds"]],
        brief=sentence(entry.get("brief", ""), **values),
        figure=sentence(entry.get("figure", ""), **values),
    )


def save(claims: Sequence[Claim], path: Path) -> None:
    records = [asdict(claim) for claim in claims]
    path.write_text(json.dumps(records, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def load(figures: Path) -> Published:
    published = {}
    for path in sorted(figures.glob("*_claims.json")):
        number = path.name.removesuffix("_claims.json")
        published[number] = [Claim(**record) for record in json.loads(path.read_bytes())]
    return published
