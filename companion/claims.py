"""Claims as records. `claims.toml` words them, and the notebooks compute their verdicts."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from mlpinit_core.internal import choose
from mlpinit_lab.comparison.stats import Estimate

from .words import sentence

HOLDS = "holds"
FAILS = "does not hold"
UNTOLD = "cannot tell"
OURS = "ours"  # in the place of a section of the paper
NOTE = "note"
KINDS = ("exact", "sampled", "trained")
_MARKS = {HOLDS: "✅", FAILS: "❌", UNTOLD: "❓"}
_NARROWER_MARK = "⚠️"
_ANSWERS = {HOLDS: "yes", FAILS: "no"}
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
    #: The numbers in those sentences. One with an interval has a `value`, a `low` and a `high`.
    values: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def surprising(self) -> bool:
        return self.verdict != self.expected

    @property
    def quoted(self) -> str:
        """Who says what."""
        speakers = {OURS: "We ask", NOTE: "The note says"}
        speaker = speakers.get(self.where, f"The paper says ({self.where})")
        return f"*{speaker}:* {self.statement}"

    @property
    def judged(self) -> str:
        remark = " (That is not what the text explains.)" if self.surprising else ""
        return f"{self.mark} **{self.outcome}**{remark} {self.found}"

    @property
    def mark(self) -> str:
        return _MARKS.get(self.verdict, _NARROWER_MARK)

    @property
    def outcome(self) -> str:
        """Judge an author's statement, or answer a question of ours."""
        if self.verdict == UNTOLD:
            return "This run cannot tell."
        if self.where == OURS:
            return f"{_ANSWERS[self.verdict].capitalize()}."
        return f"This {self.verdict}."

    def found_in(self, run: str) -> str:
        """Return the outcome and the measurement, for a page that shows two runs."""
        if self.verdict == UNTOLD:
            outcome = f"{run.capitalize()} cannot tell"
        elif self.where == OURS:
            outcome = f"In {run}, {_ANSWERS[self.verdict]}"
        else:
            outcome = f"In {run} it {self.verdict}"
        return f"{self.mark} **{outcome}.** {self.found}"

    def estimate(self, name: str) -> Estimate:
        return Estimate(**self.values[name])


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
        values={name: _as_json(value) for name, value in values.items()},
    )


def _as_json(value: object) -> object:
    if isinstance(value, Estimate):
        return {end: float(number) for end, number in asdict(value).items()}
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return str(value)


def save(claims: Sequence[Claim], path: Path) -> None:
    records = [asdict(claim) for claim in claims]
    path.write_text(json.dumps(records, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def load(figures: Path) -> Published:
    published = {}
    for path in sorted(figures.glob("*_claims.json")):
        number = path.name.removesuffix("_claims.json")
        published[number] = [Claim(**record) for record in json.loads(path.read_bytes())]
    return published
