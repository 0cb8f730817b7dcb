"""The dates of public holidays, under names that outlast a release of the `holidays` library."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from datetime import date
from difflib import SequenceMatcher
from typing import Any

import numpy as np
lazy import holidays
lazy from scipy.optimize import linear_sum_assignment

from hiergraph.series.errors import Argument, ArgumentError

# Holiday columns are those of a fixed span of years, whatever the dates of the training rows.
NAMING_YEARS = range(2015, 2031)
# "Eid al-Fitr (estimated)" in a future year is the column "Eid al-Fitr" of past ones.
_QUALIFIER = re.compile(r" \([^()]*(estimated|observed|substituted)[^()]*\)")

type Holidays = dict[str, list[date]]


def public_holidays(calendar: Any, years: Sequence[int], language: str = "en_US") -> Holidays:
    """Each holiday's dates. Names are English, so that they do not follow the machine's locale."""
    calendar = _open(calendar, language)
    for year in years:
        calendar.get(f"{year:04}-01-01")
    found: Holidays = {}
    for day in sorted(calendar):
        for name in calendar.get_list(day):
            found.setdefault(_QUALIFIER.sub("", name), []).append(day)
    return dict(sorted(found.items()))


def as_fitted(calendar: Any, years: Sequence[int], fitted: Mapping[str, list[str]]) -> Holidays:
    """The ``fitted`` holidays in ``years``. One that has been renamed is known by its dates."""
    found = public_holidays(calendar, years)
    if found.keys() >= fitted.keys():
        return found
    current = public_holidays(calendar, NAMING_YEARS)
    for name in fitted.keys() - current.keys():
        own = set(map(date.fromisoformat, fitted[name]))
        shared = {other: len(own & {*days}) / len(own | {*days}) for other, days in current.items()}
        nearest = max(shared, key=shared.__getitem__, default="")
        found[name] = found.get(nearest, []) if shared.get(nearest, 0) > 0.5 else sorted(own)
    return found


def dates_by_name(calendar: Any, names: Collection[str]) -> dict[str, list[str]]:
    """The dates of holidays that were saved by name alone, in any of the library's languages."""
    known = public_holidays(calendar, NAMING_YEARS)
    if not known.keys() >= set(names):
        languages = _open(calendar, "en_US").supported_languages
        versions = [known, *(public_holidays(calendar, NAMING_YEARS, each) for each in languages)]
        known = max(versions, key=lambda version: len(version.keys() & names))
    if lost := sorted(set(names) - known.keys()):
        free = sorted(known.keys() - names)
        likeness = np.array([[SequenceMatcher(None, a, b).ratio() for b in free] for a in lost])
        pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        renamed = {lost[i]: free[j] for i, j in pairs if likeness[i, j] > 0.4}
        if unmatched := sorted(set(lost) - renamed.keys()):
            raise ValueError(
                f"The installed holidays library no longer has {unmatched}, and the calendar was "
                "saved without their dates. Fit it again, or install the release that it had."
            )
        warnings.warn(f"These holidays are taken as renamed: {renamed}.", stacklevel=2)
        known = known | {old: known[new] for old, new in renamed.items()}
    return {name: list(map(str, known[name])) for name in names}


def _open(calendar: Any, language: str) -> Any:
    if isinstance(calendar, holidays.HolidayBase):
        return deepcopy(calendar)  # A look-up adds years to a calendar.
    if not isinstance(calendar, str):
        raise TypeError(
            f"holidays={calendar!r} is neither a country code nor a calendar of the holidays "
            "library. Pass your own dates as events={name: dates}."
        )
    country, _, subdivision = calendar.partition("-")
    try:
        return holidays.country_holidays(
            country.upper(), subdiv=subdivision or None, observed=False, language=language
        )
    except NotImplementedError as error:
        raise ArgumentError(
            t"{Argument('holidays', calendar)} is not a known country or subdivision. "
            t"Use an ISO code such as 'US' or 'DE-BY'."
        ) from error
