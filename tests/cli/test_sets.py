"""Several codes in a row, on the command line."""

import numpy as np
import pandas as pd
import pytest

from hiergraph import BlendEncoder, BlendRegressor, Hierarchy

rng = np.random.default_rng(0)
CODES = rng.integers(10, 60, size=(600, 3))
ROWS = pd.DataFrame({"codes": CODES.astype(str).tolist(), "x": rng.normal(size=600).round(2)})
ROWS["y"] = (rng.normal(size=60)[CODES].sum(axis=1) + rng.normal(size=600)).round(2)
WIDE = ROWS.drop(columns="codes").join(pd.DataFrame(CODES, columns=["d1", "d2", "d3"]))
FORMS = {
    "codes:prefixes=1": (ROWS, "parquet"),
    "codes:split=;:prefixes=1": (ROWS.assign(codes=ROWS["codes"].str.join("; ")), "csv"),
    "codes:prefixes=1:across=D1,d2,d3": (WIDE, "csv"),
}


@pytest.mark.parametrize("model", ["", "--model --base linear"])
@pytest.mark.parametrize("code", FORMS)
def test_each_form_gives_what_python_gives(run, code, model):
    rows, kind = FORMS[code]
    for name, part in {"train": rows[:500], "new": rows[500:].drop(columns="y")}.items():
        getattr(part, f"to_{kind}")(f"{name}.{kind}", index=False)
    status, _, notes = run(f"fit train.{kind} --target y --code {code} --out m {model}")
    assert status == 0 and "Predictors: x." in notes
    assert run(f"apply m new.{kind} --out o.parquet")[0] == 0
    found, codes = pd.read_parquet("o.parquet"), {"codes": Hierarchy.from_prefixes([1])}
    if model:
        wanted = BlendRegressor(codes, base="linear").fit(ROWS[:500], "y").predict(ROWS[500:])
    else:
        wanted = BlendEncoder(codes).fit(ROWS[:500], "y").transform(ROWS[500:])["codes"]
    np.testing.assert_allclose(found["prediction" if model else "codes"], wanted, atol=1e-4)


def test_evaluate_says_that_it_takes_one_code_a_row(run):
    WIDE.to_csv("rows.csv", index=False)
    assert "one code a row" in run("evaluate rows.csv --target y --code c:across=d1,d2 --out o")[2]
