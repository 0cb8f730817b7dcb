"""From scores to advice in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass

from hiergraph.evaluation.scores import BASELINE, RARE_BELOW, Estimate, Scores

FLAT, TREE = "flat blend", "tree blend"
# Several methods are tried on two kinds of code, so replacing a simpler one takes more than 95%.
_CONFIDENCE = 0.99
_DECIDING = ("seen", "unseen")
_SLIGHT = 0.5
_WORDS = {1: "helps", 0: "no clear difference", -1: "harms"}
_SUBJECTS = {
    "seen": "Seen codes",
    "rare": f"Rare codes (under {RARE_BELOW} training rows)",
    "unseen": "Unseen codes",
}


@dataclass(frozen=True)
class Finding:
    """What one method gains over another on one kind of code, in percent of the no-code loss."""

    split: str
    gain: Estimate

    @property
    def outcome(self) -> str:
        """One of "helps", "harms" and "no clear difference"."""
        return _WORDS[self.gain.sign]

    @property
    def subject(self) -> str:
        return _SUBJECTS[self.split]

    @property
    def figures(self) -> str:
        return "{:+.2f}% ({:+.2f} to {:+.2f})".format(*self.gain)


@dataclass(frozen=True)
class Verdict:
    """Which encoding to use, and why. ``print`` it for the whole text.

    Attributes
    ----------
    method : str
        The simplest method that no other clearly beats; "no code" if the column is of no use.
    python : str
        The line that builds it.
    findings : dict of Finding
        For "seen", "rare" and "unseen" codes: ``judged`` against no code.
    judged : str
        ``method``, or the default encoder if the advice is to leave the code out.
    hierarchy : dict of Finding
        The same for the tree blend against the flat blend; empty for a flat code.
    """

    column: str
    method: str
    python: str
    judged: str
    findings: dict[str, Finding]
    hierarchy: dict[str, Finding]

    @property
    def headline(self) -> str:
        if self.method == BASELINE:
            return f"Leave {self.column} out: no clear difference in its favour, however encoded."
        return f"Encode {self.column} with the {self.method}."

    @property
    def explanation(self) -> str:
        sentences = []
        if self.method != BASELINE:
            sentences.append(
                f"Against a model without {self.column}, it {_summary(self.findings)}."
            )
            if max(finding.gain.high for finding in self.findings.values()) < _SLIGHT:
                sentences.append(f"The gain is slight: under {_SLIGHT}% of the loss.")
            if self.findings["unseen"].outcome == "harms":
                sentences.append("Score new codes with a model that leaves the column out.")
        if self.hierarchy:
            sentences.append(f"Against a flat code, the hierarchy {_summary(self.hierarchy)}.")
        passed_over = {BASELINE: self.findings, FLAT: self.hierarchy}.get(self.method, {})
        if any(finding.outcome == "helps" for finding in passed_over.values()):
            sentences.append("The gains shown are not firm enough to give up the simpler choice.")
        return " ".join(sentences)

    def __str__(self) -> str:
        lines = [self.headline, self.explanation, "", f"Loss removed by the {self.judged}:"]
        lines += [f"  {f.subject}: {f.outcome}, {f.figures}" for f in self.findings.values()]
        return "\n".join([*lines, "", self.python])


def judge(scores: Scores, column: str, candidates: Mapping[str, str]) -> Verdict:
    """Choose among ``candidates``, which map methods to their Python, simplest first.

    A method replaces a simpler one if, on seen or on unseen codes, it is clearly better and its
    value clearly predicts the simpler one's errors, and if its two gains add up to more. A clear
    gain on seen codes is always enough to keep the column.
    """
    best = BASELINE
    for method in candidates:
        gaps = {s: scores.difference(method, best, s, confidence=_CONFIDENCE) for s in _DECIDING}
        wins = [
            split
            for split, gap in gaps.items()
            if gap.sign == 1
            and scores.residual_covariance(method, best, split, _CONFIDENCE).sign == 1
        ]
        on_balance = sum(gap.value for gap in gaps.values()) > 0
        if (wins and on_balance) or (best == BASELINE and "seen" in wins):
            best = method

    def compare(method: str, other: str) -> dict[str, Finding]:
        return {s: Finding(s, scores.difference(method, other, s)) for s in scores.sizes}

    has_tree = TREE in candidates
    judged = best if best != BASELINE else TREE if has_tree else FLAT
    hierarchy = compare(TREE, FLAT) if has_tree else {}
    return Verdict(column, best, candidates[best], judged, compare(judged, BASELINE), hierarchy)


def _summary(findings: Mapping[str, Finding]) -> str:
    """Such as "helps on seen and rare codes, and makes no clear difference on unseen codes"."""
    clauses = []
    for outcome in _WORDS.values():
        if splits := [split for split, finding in findings.items() if finding.outcome == outcome]:
            verb = {_WORDS[0]: f"makes {outcome}", "harms": "does harm"}.get(outcome, outcome)
            clauses.append(f"{verb} on {_listed(splits, ' and ')} codes")
    return _listed(clauses, ", and ")


def _listed(items: list[str], last: str) -> str:
    return last.join(filter(None, [", ".join(items[:-1]), items[-1]]))
