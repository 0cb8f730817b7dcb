"""Steps that fall on set days of the month, under pandas' names for them.

"BMS" and "BME" are a month's first and last weekday. "SMS" is the 1st and the 15th, and "SME" the
15th and the last day. A tick counts such days from January 1970.
"""

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

PER_MONTH = {"BMS": 1, "BME": 1, "SMS": 2, "SME": 2}


def ticks(days: np.ndarray, unit: str) -> np.ndarray:
    """The tick of the period that holds each of ``days``, which are ``datetime64[D]``."""
    months = days.astype("M8[M]")
    if PER_MONTH[unit] == 1:
        return months.astype(np.int64)
    second_half = (days - months).astype(np.int64) + 1 >= (15 if unit == "SMS" else 16)
    return 2 * months.astype(np.int64) + second_half


def first_days(ticks: np.ndarray, unit: str) -> np.ndarray:
    """The day on which each tick's period starts, be it a weekday or not."""
    months, half = np.divmod(ticks, PER_MONTH[unit])
    return months.astype("M8[M]").astype("M8[D]") + half * np.timedelta64(14 + (unit != "SMS"), "D")


def days(ticks: np.ndarray, unit: str) -> np.ndarray:
    """The day that dates each tick."""
    # pandas adds one offset to many dates at once, but not many multiples of it to one date.
    eves = pd.DatetimeIndex(first_days(ticks, unit) - np.timedelta64(1, "D"))
    return (eves + to_offset(unit)).to_numpy().astype("M8[D]")
