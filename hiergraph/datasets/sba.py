"""The U.S. Small Business Administration's loan file, prepared as in Valerie Carey's study."""

from os import PathLike

import pandas as pd

from hiergraph.io.reading import TableFile

_TEXT = ("NAICS", "MIS_Status", "LowDoc", "ApprovalFY")
_NUMBERS = ("NoEmp", "CreateJob", "DisbursementGross", "NewExist", "UrbanRural", "FranchiseCode")
_FIRST_YEAR = 1990


def load_sba(file: str | PathLike[str] | TableFile) -> tuple[pd.DataFrame, dict[str, int]]:
    """Read the U.S. Small Business Administration's loan file [1]_, or any part of it.

    The file is not downloaded. Kaggle has it as "Should This Loan be Approved or Denied?".

    Parameters
    ----------
    file : str, path-like or TableFile
        ``SBAnational.csv``, or a table with its columns.

    Returns
    -------
    loans : pandas.DataFrame
        Loans approved from 1990 on with a NAICS code and a known outcome: ``NAICS``, seven
        predictors, and ``default``. A predictor's undocumented values are missing.
    dropped : dict of int
        The number of rows left out for each reason; a row counts under the first that applies.

    See Also
    --------
    simulate_loans : Invented loans with the same columns.

    References
    ----------
    .. [1] M. Li, A. Mickel and S. Taylor, "Should This Loan be Approved or Denied?", 2018.
    """
    file = file if isinstance(file, TableFile) else TableFile(file, having=_TEXT)
    raw = file.read(text=_TEXT, columns=_TEXT + _NUMBERS).set_axis(_TEXT + _NUMBERS, axis=1)
    # The public file has a fiscal year "1976A".
    year = raw["ApprovalFY"].str.extract(r"^(\d{4})", expand=False).astype(float)
    status = raw["MIS_Status"].str.replace(" ", "").str.upper()
    reasons = {
        "no approval year": year.isna(),
        f"approved before {_FIRST_YEAR}": year < _FIRST_YEAR,
        "no NAICS code": raw["NAICS"].fillna("0").str.fullmatch("0+"),
        "no outcome in MIS_Status": ~status.isin(["CHGOFF", "PIF"]),
    }
    keep, dropped = pd.Series(True, raw.index), {}
    for reason, applies in reasons.items():
        if count := int((keep & applies).sum()):
            dropped[reason] = count
        keep &= ~applies
    for name in _NUMBERS:
        if not pd.api.types.is_numeric_dtype(raw[name]) and raw[name].notna().any():
            raise ValueError(
                f"Column {name!r} must hold numbers. Correct or empty its other cells."
            )
    numbers = raw[list(_NUMBERS)].astype(float)
    franchise = numbers["FranchiseCode"]
    loans = pd.DataFrame(
        {
            "NAICS": raw["NAICS"],
            "NoEmp": numbers["NoEmp"],
            "CreateJob": numbers["CreateJob"],
            "LowDoc": raw["LowDoc"].str.upper().map({"Y": 1.0, "N": 0.0}),
            "DisbursementGross": numbers["DisbursementGross"],
            "new_business": numbers["NewExist"].map({2: 1.0, 1: 0.0}),
            "urban": numbers["UrbanRural"].map({1: 1.0, 2: 0.0}),
            "franchise": (~franchise.isin([0, 1])).astype(float).where(franchise.notna()),
            "default": (status == "CHGOFF").astype(int),
        }
    )
    return loans[keep].reset_index(drop=True), dropped
