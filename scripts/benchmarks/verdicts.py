"""How often `evaluate` is right on simulated tables whose truth is known.

python scripts/benchmarks/verdicts.py   writes results/verdicts.md
"""

import time
from collections import Counter

import numpy as np
import pandas as pd
from reporting import RESULTS, machine, markdown
from scipy.special import expit

from hiergraph import Hierarchy
from hiergraph.core.outputs import staged_file
from hiergraph.evaluation import evaluate

ROWS, CODES = 3000, 100
DECISIONS = ("encode", "not enough evidence", "leave out")
# Tables, the effects' standard deviation, copies of each row, and whether there is a predictor.
# A table with a predictor takes four times as long, since the graph methods then run too.
CASES = [
    *((85, 0, 1, False), (15, 0, 1, True)),
    *((85, 0, 2, False), (15, 0, 2, True)),
    *((30, 0.2, 1, False), (10, 0.2, 1, True), (10, 0.5, 2, False)),
]


def table(seed: int, spread: float, copies: int, predictor: bool) -> pd.DataFrame:
    """Codes of uneven sizes in 10 groups. Half of the effects' variance is the groups'."""
    rng = np.random.default_rng(seed)
    share = rng.lognormal(size=CODES)
    share /= share.sum()
    effect = rng.normal(size=10)[np.arange(CODES) // 10] + rng.normal(size=CODES)
    effect -= share @ effect
    effect *= spread / np.sqrt(share @ effect**2)
    code, x = rng.choice(CODES, ROWS, p=share), rng.normal(size=ROWS)
    y = rng.binomial(1, expit(effect[code] + 0.5 * x * predictor))
    rows = pd.DataFrame({"c": [f"{c:02}" for c in code], "x": x, "y": y})
    return pd.concat([rows if predictor else rows.drop(columns="x")] * copies, ignore_index=True)


def tally(n_tables: int, spread: float, copies: int, predictor: bool) -> dict[str, object]:
    start, found, gains = time.process_time(), Counter(), []
    for seed in range(n_tables):
        rows = table(1000 * copies + 500 * predictor + 100 + seed, spread, copies, predictor)
        verdict = evaluate(rows, "y", "c", Hierarchy.from_prefixes([1])).verdict
        found[verdict.decision] += 1
        gains.append(verdict.overall.gain.value)
    row = {
        "Effects' SD": spread,
        "Each row": "once" if copies == 1 else "twice",
        "Predictor": "yes" if predictor else "no",
        "Tables": n_tables,
        **{decision.capitalize(): found[decision] for decision in DECISIONS},
        "Mean gain, %": f"{np.mean(gains):+.2f}",
        "CPU seconds": f"{time.process_time() - start:.0f}",
    }
    print(row, flush=True)
    return row


if __name__ == "__main__":
    counts = pd.DataFrame([tally(*case) for case in CASES])
    with staged_file(RESULTS / "verdicts.md") as scratch:
        scratch.write_text(
            "# Verdicts on simulated tables\n\n"
            f"`python scripts/benchmarks/verdicts.py`, on {machine()}. Each table has {ROWS:,} "
            f"distinct rows, {CODES} codes in 10 groups, and two classes of equal size. The codes' "
            "effects are in log-odds. The gain is the verdict's, on seen codes.\n\n"
            f"{markdown(counts)}\n"
        )
