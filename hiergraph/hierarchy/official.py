"""Official trees whose top levels are ranges of codes: ICD-9, ICD-10 and the Harmonized System.

Each rule here has its twin in ``serving/sql_official.py``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.hierarchy import chapters
from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.standard import Prefixes
from hiergraph.hierarchy.text import EMPTY, NULL, TEXT, has_length, respelt, without_point_zero
from hiergraph.hierarchy.tree import Paths, Tree


def _starts(ranges: Any) -> dict[str, str]:
    return {label.partition("-")[0]: label for label in ranges}


@dataclass(frozen=True, repr=False)
class Official(Hierarchy):
    """A code's path is one label from each of ``ranges``, then its prefixes of ``lengths``."""

    # For each level, the ranges' labels by their first codes. A gap goes with the range before it.
    ranges: ClassVar[list[dict[str, str]]]
    lengths: ClassVar[tuple[int, ...]]
    names: ClassVar[list[str]]
    # How the classification's codes begin. Anything else sits directly under the root.
    pattern: ClassVar[str]
    separators = dict.fromkeys(";,|/ ", 3)

    @property
    def keeps_point_zero(self) -> bool:
        return True

    @property
    def restores_zeros(self) -> bool:
        return True

    @property
    def _names(self) -> Sequence[str]:
        return self.names

    def unplaced(self, tree: Tree) -> Any:
        tops = pa.array(self.ranges[0].values(), TEXT)
        return (tree.depth == 1) & ~np.asarray(pc.is_in(tree.labels, tops))

    def split(self, texts: list[pa.Array]) -> Paths:
        (code,) = texts
        valid = pc.match_substring_regex(code, f"^(?:{self.pattern})")
        own = pc.if_else(valid, code, NULL)
        filed = np.asarray(self._filed(own).fill_null(EMPTY), "U4")
        above = []
        for labels in self.ranges:
            place = (np.searchsorted(list(labels), filed, "right") - 1).clip(0)
            above.append(pc.if_else(valid, pa.array(labels.values(), TEXT).take(place), NULL))
        return [pc.coalesce(above[0], code), *above[1:], *self._prefixes(own)]

    def _filed(self, code: pa.Array) -> pa.Array:
        """What is compared with the starts of the ranges."""
        return code

    def _prefixes(self, code: pa.Array) -> Paths:
        return Prefixes(self.lengths).split([code])

    def _call(self) -> tuple[str, list[str]]:
        return f".{self.kind}", []


@dataclass(frozen=True, repr=False)
class Icd9(Official):
    kind = "icd9"
    titles = chapters.ICD9_CHAPTERS
    ranges: ClassVar = [_starts(titles), _starts(chapters.ICD9_SECTIONS.split())]
    lengths = (3, 4)
    names: ClassVar = ["chapter", "section", "category", "subcategory", "subclassification"]
    pattern = r"E?\d{3}|V\d\d"

    def clean(self, text: pa.Array, unpadded: Sequence[int] = ()) -> pa.Array:
        for digits, zeros in ((1, "00"), (2, "0")):
            text = pc.replace_substring_regex(text, rf"^(\d{{{digits}}}(?:\.|$))", rf"{zeros}\1")
        return respelt(pc.ascii_upper(text), None, ". ")

    def _prefixes(self, code: pa.Array) -> Paths:
        """An E code's category has one character more."""
        external, longer = pc.starts_with(code, "E"), Prefixes((4, 5)).split([code])
        usual = super()._prefixes(code)
        longer += [pa.nulls(len(code), TEXT)] * (len(usual) - len(longer))
        return [pc.if_else(external, *pair) for pair in zip(longer, usual, strict=True)]


@dataclass(frozen=True, repr=False)
class Icd10(Official):
    kind = "icd10"
    titles = chapters.ICD10_CHAPTERS
    ranges: ClassVar = [_starts(titles), _starts(chapters.ICD10_SECTIONS.split())]
    lengths = (3, 4, 5, 6)
    names: ClassVar = [
        *("chapter", "section", "category", "subcategory"),
        *("fifth character", "sixth character", "extension"),
    ]
    pattern = r"[A-Z]\d.|QA0"
    lettered = True
    # Categories that stand in another section than their spelling suggests.
    filed_as: ClassVar = {"C4A": "C43", "M1A": "M10"}
    # What may follow a code and is no part of it: a filler, or a mark of its role.
    marks: ClassVar = "X-+*!†"

    def clean(self, text: pa.Array, unpadded: Sequence[int] = ()) -> pa.Array:
        text = respelt(pc.ascii_upper(text), None, ". ")
        valid = pc.match_substring_regex(text, f"^(?:{self.pattern})")
        return pc.if_else(valid, pc.utf8_rtrim(text, self.marks), text)

    def _filed(self, code: pa.Array) -> pa.Array:
        for category, beside in self.filed_as.items():
            code = pc.if_else(pc.starts_with(code, category), pa.scalar(beside, TEXT), code)
        return code


@dataclass(frozen=True, repr=False)
class Hs(Official):
    kind = "hs"
    titles = chapters.HS_SECTIONS | chapters.HS_CHAPTERS
    ranges: ClassVar = [dict(zip(chapters.HS_STARTS.split(), chapters.HS_SECTIONS, strict=True))]
    lengths = (2, 4, 6, 8)
    names: ClassVar = ["section", "chapter", "heading", "subheading", "tariff line", "suffix"]
    pattern = r"0[1-9]|[1-9]\d"
    # A space also stands between the parts of one code.
    separators = dict.fromkeys(";,|/", 4) | {" ": 6}
    cosmetic: ClassVar = ".- "
    # The headings 0101 to 0910, as they are without their zero.
    zeroless: ClassVar = [
        f"{chapter}{heading:02}"
        for chapter, count in enumerate(chapters.HS_FIRST_HEADINGS, 1)
        for heading in range(1, count + 1)
    ]

    def unpadded(self, text: pa.Array, numeric: bool) -> tuple[int, ...]:
        """The odd lengths of national codes, of which most can't have lost a zero."""
        bare = respelt(without_point_zero(text), None, self.cosmetic)
        lost = (self._lost_zero(bare.filter(has_length(bare, [n]))) for n in (7, 9, 11))
        return tuple(
            n for n, own in zip((7, 9, 11), lost, strict=True) if own.false_count > own.true_count
        )

    def clean(self, text: pa.Array, unpadded: Sequence[int] = ()) -> pa.Array:
        text = without_point_zero(text)
        # "2106.9" is of odd length by right: a group of subheadings.
        whole = pc.match_substring_regex(text, r"^....\.")
        text = respelt(text, None, self.cosmetic)
        lost = pc.and_not(self._lost_zero(text), pc.or_(whole, has_length(text, unpadded)))
        return pc.if_else(lost, pc.utf8_replace_slice(text, 0, 0, "0"), text)

    def _lost_zero(self, text: pa.Array) -> pa.Array:
        heads = pa.array([*"123456789", *self.zeroless], TEXT)
        odd = pc.match_substring_regex(text, r"^\d(?:\d\d)*$")
        return pc.and_(odd, pc.is_in(pc.utf8_slice_codeunits(text, 0, 3), heads))
