"""Find the column that a user means."""

from collections.abc import Iterable
from difflib import get_close_matches


def folded(name: str) -> str:
    """What is left of a name without its case and outer spaces."""
    return str(name).strip().casefold()


def match_column(name: str, columns: Iterable[str]) -> str:
    """The column called ``name``, or the only one that differs by case and outer spaces.

    >>> match_column("Default", ["naics", "default "])
    'default '
    """
    columns = list(columns)
    if name in columns:
        return name
    fits = [column for column in columns if folded(column) == folded(name)]
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise ValueError(f"{name!r} could mean any of the columns {fits}. Spell it exactly.")
    close = get_close_matches(folded(name), list(map(folded, columns)), n=5, cutoff=0)
    nearest = [column for text in close for column in columns if folded(column) == text]
    raise ValueError(f"There is no column {name!r}. The nearest names are {nearest}.")
