import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiergraph.datasets import load_sba, simulate_loans

PUBLIC_FORMAT = """\
NAICS,ApprovalFY,NoEmp,NewExist,CreateJob,FranchiseCode,UrbanRural,LowDoc,DisbursementGross,MIS_Status
541410,2003,8,2,0,1,1,Y,"$60,000.00 ",P I F
722110,1990,3,1,2,78760,2,N,"$1,250,000.00 ",CHGOFF
722110,2005,3,0,2,0,0,C,$0.00 ,P I F
0,2003,8,1,0,1,1,N,"$5,000.00 ",P I F
541410,1976A,8,1,0,1,1,N,"$5,000.00 ",P I F
541410,2003,8,1,0,1,1,N,"$5,000.00 ",
"""


def test_sba_loans_follow_the_study_and_every_dropped_row_is_counted(tmp_path):
    (tmp_path / "sba.csv").write_text(PUBLIC_FORMAT)
    loans, dropped = load_sba(tmp_path / "sba.csv")
    assert dropped == {"approved before 1990": 1, "no NAICS code": 1, "no outcome in MIS_Status": 1}
    assert loans.pop("NAICS").tolist() == ["541410", "722110", "722110"]
    np.testing.assert_array_equal(
        loans,
        [
            [8, 0, 1, 60_000, 1, 1, 0, 0],
            [3, 2, 0, 1_250_000, 0, 0, 1, 1],
            [3, 2, np.nan, 0, np.nan, np.nan, 0, 0],
        ],
    )


def test_the_real_sample_agrees_with_a_plain_pandas_reading(data):
    path = data / "raw" / "SBAnational_sample.csv"
    loans, dropped = load_sba(path)
    raw = pd.read_csv(path)
    kept = raw[(raw["ApprovalFY"] >= 1990) & (raw["NAICS"] > 0)]
    assert len(loans) + sum(dropped.values()) == len(raw)
    assert loans["default"].tolist() == (kept["MIS_Status"] == "CHGOFF").tolist()
    dollars = kept["DisbursementGross"].str.replace(r"[$, ]", "", regex=True).astype(float)
    assert loans["DisbursementGross"].tolist() == dollars.tolist()


@given(n_codes=st.integers(1, 300), extra=st.integers(0, 300), seed=st.integers(0, 99))
def test_simulation_has_the_asked_size_and_effects_shared_down_the_tree(n_codes, extra, seed):
    simulated = simulate_loans(n_codes + extra, n_codes, random_state=seed)
    codes = simulated.codes
    assert len(simulated.loans) == n_codes + extra
    assert set(simulated.loans["NAICS"]) == set(codes.index) and len(codes) == n_codes
    assert (codes.groupby(codes.index.str[:3])["subsector_effect"].nunique() == 1).all()
    np.testing.assert_allclose(codes.filter(like="_effect").sum(axis=1), codes["effect"])


def test_a_codes_predictors_tell_something_about_its_effect():
    simulated = simulate_loans(40_000, 200)
    means = simulated.loans.groupby("NAICS").mean()
    assert means["urban"].corr(simulated.codes["effect"]) > 0.25
    assert simulated.y.mean() == pytest.approx(simulated.probability.mean(), abs=0.01)


def test_a_seed_repeats_the_simulation():
    assert simulate_loans(200, 20).loans.equals(simulate_loans(200, 20).loans)
