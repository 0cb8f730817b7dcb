"""Files shaped like the public loan file and the Census Bureau's titles, through each command."""

from io import StringIO
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from hiergraph.evaluation.learning import learn_pyramid

CONFIG = Path(__file__).parents[2] / "configs" / "sba.toml"
PLAIN = "--target MIS_Status --code NAICS:naics"


@pytest.fixture(autouse=True)
def files(run):
    """Invented loans, in clean.csv and with the public file's oddities in raw.csv."""
    rng, n = np.random.default_rng(0), 400
    days = pd.Series(pd.Timestamp("2003-05-07") + pd.to_timedelta(rng.integers(20, size=n), "D"))
    counts = ["NoEmp", "CreateJob", "NewExist", "UrbanRural", "FranchiseCode"]
    clean = pd.DataFrame(rng.integers(3, size=(n, 5)), columns=counts).assign(
        NAICS=rng.choice([s + i for s in (311110, 332710, 541510, 722510) for i in range(5)], n),
        ApprovalDate=days,
        ApprovalFY="2003",
        LowDoc=rng.choice(list("NNNYYC"), n),
        DisbursementGross=1000 * rng.integers(5, 900, n),
        MIS_Status=rng.choice(["P I F", "CHGOFF"], n),
    )
    clean.loc[:2, "MIS_Status"], clean.loc[3, "ApprovalFY"] = None, "1976A"
    clean["NAICS"] = clean["NAICS"].astype("Int64").mask(clean.index >= n - 5)
    clean.to_csv("clean.csv", index=False)
    clean.assign(
        NAICS=clean["NAICS"].fillna(0),
        ApprovalDate=days.dt.strftime("%d-%b-%y").str.lstrip("0"),
        DisbursementGross=clean["DisbursementGross"].map("${:,.2f} ".format),
    ).to_csv("raw.csv", index=False)
    titles = [[None] * 3, [1, "31-33", "Manufacturing "], [2, 54, "Services "], [3, 72, "Food"]]
    header = ["Seq. No.", "2022 NAICS US   Code", "2022 NAICS US Title"]
    pd.DataFrame(titles, columns=header).to_excel("titles.xlsx", index=False)


def test_fit_apply_and_sql_give_the_values_of_the_clean_file(run):
    values = []
    for name, other in (("clean", "raw"), ("raw", "clean")):
        fit = f"fit {name}.csv {PLAIN} --predictors DisbursementGross,LowDoc --out model"
        assert "Dropped 3 row(s) from the fit: no MIS_Status" in run(fit)[2]
        assert run(f"apply model {other}.csv --out o.csv")[0] == 0
        values.append(pd.read_csv("o.csv")["NAICS"])
    np.testing.assert_allclose(*values)
    found = duckdb.sql(run('sql model --table "raw.csv"')[1]).df()
    np.testing.assert_allclose(np.sort(found["NAICS"]), np.sort(values[0]))


def test_forecast_gives_the_values_of_the_clean_file(run):
    options = "--time ApprovalDate --target DisbursementGross --merge sum --horizon 2 --max-steps 1"
    raw = run(f"forecast raw.csv {options} --date-format %d-%b-%y")[1]
    assert len(pd.read_csv(StringIO(raw))) == 2 and raw == run(f"forecast clean.csv {options}")[1]


def test_build_counts_the_dropped_rows_and_puts_titles_on_its_map(run, monkeypatch):
    def recorded(*arguments, **options):
        results.append(learn_pyramid(*arguments, **options))
        return results[-1]

    results = []
    monkeypatch.setattr("hiergraph.jobs.evaluating.learn_pyramid", recorded)
    notes = run("build raw.csv --sizes 3 --titles titles.xlsx --config", CONFIG)[2]
    for reason in ("1 row(s): approved before", "5 row(s): no NAICS", "3 row(s): no outcome"):
        assert f"Dropped {reason}" in notes
    assert "31-33 Manufacturing" in results[0][1].groupings["top level"].tolist()


@pytest.mark.slow
def test_evaluate_counts_the_dropped_rows_and_puts_titles_in_its_report(run):
    status, _, notes = run(f"evaluate raw.csv {PLAIN} --splits 1 --titles titles.xlsx")
    assert status == 0 and "5 row(s): no NAICS" in notes and "3 row(s): no MIS_Status" in notes
    assert "31-33 Manufacturing" in Path("out/report.html").read_text(encoding="utf-8")
