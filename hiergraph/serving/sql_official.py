"""The official trees of ``hierarchy/official.py``, in SQL."""

from collections.abc import Sequence
from itertools import batched, pairwise

from hiergraph.hierarchy.official import Hs, Icd9, Icd10, Official
from hiergraph.serving.sql_dialects import Dialect
from hiergraph.serving.sql_text import Steps, among, digits, prefixes, without, without_point_zero


def cleaned(code: str, hierarchy: Official, unpadded: Sequence[int], steps: Steps) -> str:
    """As ``clean``."""
    sql = steps.dialect
    if isinstance(hierarchy, Icd9):
        zeros = " ".join(
            f"WHEN {digits(code, 1, n, sql)} AND SUBSTR({code}, {n + 1}, 1) IN ('', '.') "
            f"THEN '{'0' * (3 - n)}'"
            for n in (1, 2)
        )
        padded = sql.concat(f"CASE {zeros} ELSE '' END", f"UPPER({code})")
        return steps.name(without(padded, ". ", sql))
    if isinstance(hierarchy, Icd10):
        code = steps.name(without(f"UPPER({code})", ". ", sql))
        bare = sql.trim_end(code, hierarchy.marks)
        return steps.name(f"CASE WHEN {_valid(code, hierarchy, sql)} THEN {bare} ELSE {code} END")
    written = steps.name(without_point_zero(code, sql))
    code = steps.name(without(written, Hs.cosmetic, sql))
    lost = [
        f"{sql.after_digits(code)} = '' AND {sql.length(code)} % 2 = 1",
        among(f"SUBSTR({code}, 1, 3)", [*"123456789", *Hs.zeroless], sql),
        f"SUBSTR({written}, 5, 1) <> '.'",
        *(f"{sql.length(code)} <> {length}" for length in unpadded),
    ]
    padded = sql.concat("'0'", code)
    return steps.name(f"CASE WHEN {' AND '.join(lost)} THEN {padded} ELSE {code} END")


def labels(code: str, hierarchy: Official, steps: Steps) -> list[str]:
    """As ``split``."""
    sql = steps.dialect
    filed = own = steps.name(f"CASE WHEN {_valid(code, hierarchy, sql)} THEN {code} END")
    if isinstance(hierarchy, Icd10):
        cases = " ".join(f"WHEN '{a}' THEN '{b}'" for a, b in hierarchy.filed_as.items())
        filed = steps.name(f"CASE SUBSTR({own}, 1, 3) {cases} ELSE {own} END")
    top, *above = (
        f"CASE WHEN {own} IS NOT NULL THEN {_range(filed, list(ranges.items()))} END"
        for ranges in hierarchy.ranges
    )
    lengths: Sequence[object] = hierarchy.lengths
    if isinstance(hierarchy, Icd9):
        lengths = [f"CASE WHEN {own} LIKE 'E%' THEN {n + 1} ELSE {n} END" for n in Icd9.lengths]
    return [f"COALESCE({top}, {code})", *above, *prefixes(own, lengths, sql)]


def _valid(code: str, hierarchy: Official, sql: Dialect) -> str:
    """Whether the code begins as ``pattern`` says."""
    first = f"SUBSTR({code}, 1, 1)"
    if isinstance(hierarchy, Icd9):
        external = f"{first} = 'E' AND {digits(code, 2, 3, sql)}"
        return (
            f"({digits(code, 1, 3, sql)} OR {external} "
            f"OR {first} = 'V' AND {digits(code, 2, 2, sql)})"
        )
    if isinstance(hierarchy, Icd10):
        usual = f"{sql.exact(first)} BETWEEN 'A' AND 'Z' AND {digits(code, 2, 1, sql)}"
        return f"({usual} AND {sql.length(code)} > 2 OR SUBSTR({code}, 1, 3) = 'QA0')"
    return f"({digits(code, 1, 2, sql)} AND SUBSTR({code}, 1, 2) <> '00')"


def _range(code: str, ranges: list[tuple[str, str]]) -> str:
    """The label of the last range that starts at or before the code.

    In two steps, since one long CASE is slow to run, and deeply nested ones are slow to plan.
    """

    def choice(options: Sequence[tuple[str, str]]) -> str:
        whens = [f"WHEN {code} < '{end}' THEN {x}" for (_, x), (end, _) in pairwise(options)]
        return f"CASE {' '.join(whens)} ELSE {options[-1][1]} END" if whens else options[0][1]

    groups = batched([(start, f"'{label}'") for start, label in ranges], 24, strict=False)
    return choice([(group[0][0], choice(group)) for group in groups])
