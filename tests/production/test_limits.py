"""Input past a stated limit is refused before it takes the machine."""

import resource
import subprocess
import sys

import pytest

PRELUDE = """
import duckdb, numpy as np, pandas as pd
duckdb.sql("SET memory_limit = '1GB'")
from hiergraph import BlendEncoder, Hierarchy
def fit(n, y=lambda i: i % 2, tree=None, **settings):
    i = np.arange(n)
    BlendEncoder({"code": tree}, **settings).fit_transform(pd.DataFrame({"code": i}), y(i))
"""
PAST = {
    "fit(50_000_000)": "over 20,000,000 distinct codes",
    "BlendEncoder(['code']).fit(duckdb.sql('SELECT range code, range % 2 y FROM range(3e7::INT)'), "
    "'y')": "over 20,000,000 distinct codes",
    "fit(500_000, lambda i: i % 200, task='multiclass')": "over the limit of 200,000,000",
    "fit(500_000, lambda i: i, task='multiclass')": "more than 200 distinct values",
    "Hierarchy.from_delimiter('/').paths(['a/' * 1_000_000])": "64",
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.slow
@pytest.mark.parametrize(("program", "cause"), PAST.items())
def test_past_a_limit_is_an_error_under_a_cap_on_memory_and_time(program, cause, tmp_path):
    command = [sys.executable, "-c", PRELUDE + program]
    last = subprocess.run(
        command, preexec_fn=cap, cwd=tmp_path, capture_output=True, text=True
    ).stderr
    assert last.splitlines()[-1].startswith("ValueError") and cause in last.splitlines()[-1]
