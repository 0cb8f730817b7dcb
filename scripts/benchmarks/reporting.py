"""Where the benchmarks write, and in what form."""

import os
import platform
from pathlib import Path

import pandas as pd

from hiergraph.core.outputs import staged_file

RESULTS = Path(__file__).parents[2] / "results"


def write(rows, name):
    """Write `results/<name>` and show it."""
    table = pd.DataFrame(rows).round(4)
    with staged_file(RESULTS / name) as scratch:
        table.to_csv(scratch, index=False)
    print(table.to_string(index=False))


def replace_row(name: str, row: dict, key: list[str]) -> None:
    """Put ``row`` in `results/<name>`, in place of any with the same ``key``, and show it."""
    print(row, flush=True)
    path = RESULTS / name
    rows = pd.concat([*([pd.read_csv(path)] if path.exists() else []), pd.DataFrame([row])])
    with staged_file(path) as scratch:
        rows.drop_duplicates(key, keep="last").sort_values(key).to_csv(scratch, index=False)


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def machine() -> str:
    return f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
