"""What a table of codes says of those that it does not list: fillers and national extensions."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from string import digits

_CATEGORY = re.compile(r"[A-Z]\d\d")
# SQL needs a join for each length of a stem.
_STEM_LENGTHS = range(2, 11)


@dataclass(frozen=True)
class Extensions:
    """An unlisted code extends the longest of the ``stems`` that it begins with.

    A stem is a listed code that ends in a digit. Unless the table is ``nested``, further digits
    make another code, as 1234 is no part of 123. ``aliases`` are other spellings of listed codes.
    """

    stems: Collection[str] = ()
    lengths: Sequence[int] = ()
    nested: bool = False
    aliases: Sequence[tuple[str, str]] = ()

    @classmethod
    def of(cls, codes: Collection[str], edges: Sequence[tuple[str, str | None]]) -> Extensions:
        leaves = set(codes).difference(parent for _, parent in edges)
        prefixed = sum(child.startswith(parent) for child, parent in edges if parent)
        medical = all(_CATEGORY.match(code) for code in leaves)
        # Hospitals fill a three-character diagnosis up to four with an X.
        filled = [(code + "X", code) for code in codes if _CATEGORY.fullmatch(code)]
        filled += [(code[:3], code) for code in codes if _CATEGORY.match(code) and code[3:] == "X"]
        aliases = {alias: code for alias, code in filled if alias not in codes}
        stems = {c for c in (*codes, *aliases) if len(c) in _STEM_LENGTHS and c[-1] in digits}
        return cls(
            stems,
            sorted(set(map(len, stems)), reverse=True),
            medical or 2 * prefixed > len(edges),
            list(aliases.items()),
        )

    def stem(self, code: str) -> str | None:
        for length in self.lengths:
            follows = code[length : length + 1]
            if follows and (self.nested or follows not in digits) and code[:length] in self.stems:
                return code[:length]
        return None
