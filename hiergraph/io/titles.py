"""Tables that give codes their titles."""

import re
from os import PathLike

import pandas as pd

from hiergraph.io.reading import TableFile


def read_titles(path: str | PathLike[str]) -> pd.Series:
    """Read the titles of codes, from a file such as the Census Bureau's NAICS workbook.

    Parameters
    ----------
    path : str or path-like
        A table of two columns, code then title; or one with a column that has "code" in its name
        and one that has "title", "description", "label" or "name".

    Returns
    -------
    pandas.Series
        Titles indexed by code. Of a repeated code, the last title is kept.
    """
    file = TableFile(path)
    code, title = file.columns if len(file.columns) == 2 else _find_columns(file)
    table = file.read(text=[code, title], columns=[code, title]).dropna()
    table = table.drop_duplicates(code, keep="last")
    return pd.Series(table[title].array, index=table[code].array, name="title")


def _find_columns(file: TableFile) -> tuple[str, str]:
    titles = [name for name in file.columns if re.search("(?i)title|descr|label|name", name)]
    codes = [name for name in file.columns if "code" in name.lower() and name not in titles]
    if len(codes) != 1 or len(titles) != 1:
        raise ValueError(
            f"Can't tell the codes and the titles among the columns {file.columns} of "
            f"{str(file.path)!r}. Name one column 'code' and one 'title'."
        )
    return codes[0], titles[0]
