"""Time the classes, methods and commands that speed.py leaves out; write results/interfaces.md.

Run it on an otherwise idle machine.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from reporting import RESULTS, machine, markdown
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import TargetEncoder
from timing import SIZES, long_tailed, ours, side_by_side

import hiergraph
from hiergraph import BlendEncoder, EntityEmbedder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

# What a user of scikit-learn would write in place of `hiergraph fit` and `hiergraph apply`.
PRELUDE = "import pickle, pandas as pd, sklearn.preprocessing as sk\n"
READ = "rows = pd.read_csv('{}', engine='pyarrow', dtype={{'code': str}})\n"
FIT = "pickle.dump(sk.TargetEncoder().fit(rows[['code']], rows['y']), open('peer', 'wb'))"
APPLY = """rows['code'] = pickle.load(open('peer', 'rb')).transform(rows[['code']])
rows.to_csv('peer.csv', index=False)"""


def cluster_each(vectors: pd.DataFrame, sizes: list[int]) -> None:
    for size in sizes:
        silhouette_score(vectors, KMeans(size).fit_predict(vectors), sample_size=2000)


def encoder_jobs(n_rows: int, n_codes: int, folder: Path):
    X, y = long_tailed(n_rows, n_codes, seed=2)
    rng = np.random.default_rng(2)
    targets = {
        "a numeric target": (y + rng.normal(size=n_rows), "regression", "continuous"),
        "five classes": (y + rng.integers(4, size=n_rows), "multiclass", "multiclass"),
    }
    for name, (target, task, kind) in targets.items():
        jobs = (ours(task=task), TargetEncoder(target_type=kind))
        yield (
            f"`fit_transform`, {name}, five levels against one",
            *(partial(e.fit_transform, X, target) for e in jobs),
        )
        jobs = (BlendEncoder(["code"], task=task), jobs[1])
        yield (
            f"`fit_transform`, {name}, a flat code",
            *(partial(e.fit_transform, X, target) for e in jobs),
        )
    flat, own, peer = BlendEncoder(["code"]), ours().fit(X, y), TargetEncoder()
    yield "`fit`, a flat code", partial(flat.fit, X, y), partial(peer.fit, X, y)
    yield "`fit`, five levels against one", partial(own.fit, X, y), partial(peer.fit, X, y)
    levels = pd.DataFrame({f"first {n}": X["code"].str[:n] for n in range(2, 7)})
    yield "`fit`, five levels against five", partial(own.fit, X, y), partial(peer.fit, levels, y)
    yield "`partial_fit`", partial(own.partial_fit, X, y)
    yield "`table`", own.table
    yield "`to_sql`", partial(own.to_sql, "rows")
    yield (
        "`save` and `load`",
        lambda: (own.save(folder / "saved"), hiergraph.load(folder / "saved")),
    )


def graph_jobs(n_rows: int, n_codes: int, _: Path):
    loans = simulate_loans(n_rows, n_codes, random_state=2)
    X, y = loans.X.rename(columns={"NAICS": "code"}), loans.y
    informed, embedder = ours(embedder=GraphEmbedder()), GraphEmbedder().fit(X, "code")
    yield "`fit_transform`, netting and graph", partial(informed.fit_transform, X, y)
    yield "`observe`", partial(informed.observe, X)
    yield "`GraphEmbedder.fit`", partial(embedder.fit, X, "code")
    yield "`GraphEmbedder.embed`", partial(embedder.embed, X, "code")
    vectors = embedder.embed(X, "code")
    sizes = [round(len(vectors) * k / 1311) for k in (834, 353, 106, 20)]
    pyramid = KMeansPyramid(sizes, embedder=vectors)
    yield "`KMeansPyramid.fit`", pyramid.fit, partial(cluster_each, vectors, sizes)
    yield "`Hierarchy.from_table`", partial(Hierarchy.from_table, pyramid.table())
    yield "`EntityEmbedder.fit`", partial(EntityEmbedder("code").fit, X, y)


def command_jobs(n_rows: int, n_codes: int, folder: Path):
    def python(*arguments: str):
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        return partial(run, [sys.executable, *arguments])

    def command(line: str):
        return python("-m", "hiergraph", *line.split())

    X, y = long_tailed(n_rows, n_codes, seed=3)
    X.assign(y=y).to_csv(folder / "old.csv", index=False)
    X.assign(amount=np.arange(n_rows)).to_csv(folder / "new.csv", index=False)
    simulate_loans(n_rows, n_codes, random_state=3).X.to_parquet(folder / "loans.parquet")
    yield (
        "`hiergraph fit`, CSV",
        command("fit old.csv --target y --code code:naics --out model"),
        python("-c", PRELUDE + READ.format("old.csv") + FIT),
    )
    yield (
        "`hiergraph apply`, CSV",
        command("apply model new.csv --out own.csv"),
        python("-c", PRELUDE + READ.format("new.csv") + APPLY),
    )
    yield "`hiergraph sql`", command("sql model")
    yield "`hiergraph build`", command("build loans.parquet --code NAICS:naics --out tree.csv")


if __name__ == "__main__":
    table: dict[str, dict[str, str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for n_rows, n_codes in SIZES:
            for kind in (encoder_jobs, graph_jobs, command_jobs):
                for work, *jobs in kind(n_rows, n_codes, Path(scratch)):
                    own, *peer = side_by_side(*jobs, seconds=0.5, rounds=1 if n_rows > 1e6 else 3)
                    cell = f"{own * 1e3:,.1f}" + "".join(f" ({t / own:.1f}×)" for t in peer)
                    table.setdefault(work, {})[f"{n_rows:,} rows, {n_codes:,} codes"] = cell
                    print(n_rows, work, cell, flush=True)
    (RESULTS / "interfaces.md").write_text(f"""# Speed of the other interfaces

From `python scripts/benchmarks/interfaces.py`, on {machine()}.
Median wall time in milliseconds and, where there is a peer, how many times faster that is. The
encoder's peer is scikit-learn's `TargetEncoder`; the pyramid's is `KMeans` and a silhouette for
each level; the commands' is a script of pandas and `TargetEncoder`. Commands include starting
Python.

{markdown(pd.DataFrame(table).T.reset_index(names="Work"))}
""")
