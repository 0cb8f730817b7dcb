"""What a concordance gains on loans whose test rows have been recoded to NAICS 2022.

Writes results/recoded.md.
"""

from itertools import product

import numpy as np
import pandas as pd
from accuracy_cases import DATA, TABULAR
from reporting import RESULTS, markdown
from sklearn.model_selection import RepeatedKFold

from hiergraph import BlendEncoder, Hierarchy
from hiergraph.core.outputs import staged_file
from hiergraph.core.tasks import gain, row_loss

SPEC = TABULAR["sba"]
FOLDS, REPEATS = 5, 3
SETUPS = [("as filed", "2022"), ("2022", "as filed"), ("as filed", "as filed")]


def in_2022(codes: pd.Series, concordance: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """Each code taken through the revisions. Of several successors, a row gets one at random."""
    for _, revision in concordance.groupby("from_vintage"):
        options = revision.groupby("from_code")["to_code"].agg(list).to_dict()
        draws = zip(codes, rng.integers(2**30, size=len(codes)), strict=True)
        codes = pd.Series(
            [options[c][draw % len(options[c])] if c in options else c for c, draw in draws]
        )
    return codes


def main() -> None:
    loans = pd.read_parquet(DATA / "tabular" / "sba.parquet")
    concordance = pd.read_csv(DATA / "naics" / "naics_concordance.csv", dtype=str)
    old, y = loans["NAICS"].astype(str), loans[SPEC["target"]].to_numpy()
    plain = Hierarchy.naics()
    folds = list(RepeatedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0).split(y))
    baseline = row_loss("binary", y, np.full(len(y), y.mean()))

    def losses(hierarchy: Hierarchy, known: pd.Series, asked: pd.Series) -> np.ndarray:
        loss = np.zeros(len(y))
        for train, test in folds:
            encoder = BlendEncoder({"code": hierarchy}).fit(known[train].to_frame("code"), y[train])
            values = encoder.transform(asked[test].to_frame("code"))["code"]
            loss[test] += row_loss("binary", y[test], values) / REPEATS
        return loss

    rows = []
    for since, (trained, tested) in product(["2002", "1997"], SETUPS):
        revisions = concordance[concordance["from_vintage"] >= since]
        recoded = plain.recoded(revisions, old="from_code", new="to_code")
        codes = {"as filed": old, "2022": in_2022(old, revisions, np.random.default_rng(0))}
        known, asked, renamed = codes[trained], codes[tested], (old != codes["2022"]).to_numpy()
        without, given = (losses(hierarchy, known, asked) for hierarchy in (plain, recoded))
        for name, kept in {f"renamed ({renamed.mean():.0%})": renamed, "all": slice(None)}.items():
            base, saved = baseline[kept].mean(), (without - given)[kept]
            half = 1.96 * saved.std() / np.sqrt(len(saved))
            rows.append(
                {
                    "Revisions since": since,
                    "Training codes": trained,
                    "Test codes": tested,
                    "Rows": name,
                    "`naics()`": f"{gain(without[kept].mean(), base):.2f}",
                    "`.recoded(...)`": f"{gain(given[kept].mean(), base):.2f}",
                    "Difference": f"{100 * saved.mean() / base:+.2f} ± {100 * half / base:.2f}",
                }
            )
    by_vintage = concordance.groupby("from_vintage")["from_code"].agg(set)
    dated = old.isin(by_vintage["1997"] - by_vintage["2002"]).to_numpy()
    text = f"""# Revised codes

Written by `python scripts/benchmarks/recoded.py`. The {len(y):,} loans of the sample are taken
through the Census Bureau's concordances to NAICS 2022.
Where a code was split, a loan gets one successor at random, since its real one is not known.

Figures are the percentage of log loss that the default encoder's value removes on held-out rows,
with no predictors, over {REPEATS} times {FOLDS} folds. The 95% intervals are over rows.

{markdown(pd.DataFrame(rows))}

Loans filed under a code that only 1997 has default at {y[dated].mean():.0%}, and the others at
{y[~dated].mean():.0%}. Such a code dates its loan, and linking it to its successors gives that up.
"""
    with staged_file(RESULTS / "recoded.md") as scratch:
        scratch.write_text(text)
    print(text)


if __name__ == "__main__":
    main()
