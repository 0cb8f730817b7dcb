"""Fit from Parquet files of up to 100 million rows, and write results/scale.md.

Each measurement is a process of its own. Needs the `spark` extra, Java and 2 GB of disk.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from reporting import RESULTS, machine, markdown
from timing import once, side_by_side
lazy import xgboost as xgb

from hiergraph import BlendEncoder, Hierarchy

CAP = 2 * 10**9
CODES = 100_000


def write_rows(path: Path, n_rows: int, n_codes: int = CODES, predictors: int = 0) -> None:
    """Long-tailed six-digit text codes, each at least once, and a 0/1 target that follows them."""
    rank = f"CASE WHEN i < {n_codes} THEN i ELSE floor({n_codes} * (hash(i) / 2 ^ 64) ^ 3) END"
    code = f"100000 + CAST({rank} AS BIGINT) * 7919 % 900000"
    chance = "(hash(code // 10000) % 100 + hash(code // 100) % 100 + hash(code) % 100) / 800"
    others = [
        f"CAST(hash(i, 2 + {j}) % {4 ** (j + 1)} AS SMALLINT) AS x{j}" for j in range(predictors)
    ]
    chance += " + x0 * x1 / 200" * bool(predictors)
    y = f"CAST(hash(i, 1) / 2 ^ 64 < {chance} AS TINYINT)"
    rows = f"SELECT {', '.join(['i', f'{code} AS code', *others])} FROM range({n_rows}) AS t(i)"
    columns = f"* EXCLUDE (i) REPLACE (CAST(code AS TEXT) AS code), {y} AS y"
    duckdb.sql(f"SELECT {columns} FROM ({rows})").write_parquet(str(path))


def fit(frame) -> BlendEncoder:
    return BlendEncoder({"code": Hierarchy.naics()}).fit(frame, "y")


def on_duckdb(path: str) -> list[float]:
    rows = duckdb.connect().read_parquet(path)
    bare = rows.aggregate("code, count(*), sum(y)")
    return side_by_side(lambda: fit(rows), bare.to_arrow_table)


def on_polars(path: str) -> list[float]:
    import polars as pl

    rows = pl.scan_parquet(path)
    bare = rows.group_by("code").agg(pl.len(), pl.col("y").sum())
    return side_by_side(lambda: fit(rows), lambda: bare.collect(engine="streaming"))


def on_spark(path: str) -> list[float]:
    from pyspark.ml.feature import TargetEncoder
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    spark = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    rows = spark.read.parquet(path)
    # Spark ML takes category numbers. A cast spares it the pass of a StringIndexer.
    numbered = rows.selectExpr("CAST(code AS INT) AS code", "CAST(y AS DOUBLE) AS y")
    peer = TargetEncoder(inputCol="code", outputCol="value", labelCol="y", targetType="binary")

    def bare():
        # Built anew each time: a Spark frame that has run reuses its shuffle.
        return rows.groupBy("code").agg({"y": "sum", "*": "count"}).toArrow()

    return side_by_side(lambda: fit(rows), bare, lambda: peer.fit(numbered), rounds=1)


def with_predictors(path: str, engine: str) -> list[float]:
    """The default fit; and a bare scan of all columns, in which the same trees score every row."""
    import polars as pl

    def rows():
        return pl.scan_parquet(path) if engine == "Polars" else duckdb.connect().read_parquet(path)

    first = duckdb.read_parquet(path).limit(30_000).df()
    names = list(first.columns.drop(["code", "y"]))
    trees = xgb.XGBClassifier(n_estimators=20, max_depth=4).fit(first[names], first["y"])

    def bare():
        if engine == "Polars":
            batches = rows().collect_batches(chunk_size=500_000)
        else:
            batches = rows().to_arrow_reader(500_000)
        for batch in batches:
            X = np.array([batch[name].to_numpy() for name in names], np.float32).T
            trees.get_booster().inplace_predict(X, validate_features=False)

    return [once(lambda: fit(rows())), once(bare)]


def netted_on_duckdb(path: str) -> list[float]:
    return with_predictors(path, "DuckDB")


def netted_on_polars(path: str) -> list[float]:
    return with_predictors(path, "Polars")


def netting(folder: Path) -> str:
    rows = []
    for n_rows in (10**7, 10**8):
        write_rows(path := folder / "wide.parquet", n_rows, predictors=7)
        for engine, job in {"DuckDB": netted_on_duckdb, "Polars": netted_on_polars}.items():
            own, bare, memory = measure(job, path)
            rows.append([engine, f"{n_rows:,}", *(f"{x:.2f}" for x in (own, bare, own / bare))])
            rows[-1].append(f"{memory / 1e6:.0f}")
    names = ["Engine", "Rows", "`fit`, s", "Bare scan and XGBoost, s", "Ratio", "Peak memory, MB"]
    return markdown(pd.DataFrame(rows, columns=names))


def by_commands(path: str) -> list[float]:
    """`hiergraph fit`, then `hiergraph apply` on the same rows under another fingerprint."""
    from hiergraph.cli import app

    folder, times = Path(path).parent, []
    for command in (
        f"fit {folder}/10000000.parquet --target y --code code:naics --out {folder}/model",
        f"apply {folder}/model {path} --out {folder}/encoded.parquet",
    ):
        start = time.perf_counter()
        app(command.split(), standalone_mode=False)
        times.append(time.perf_counter() - start)
    return times


def per_code(path: str) -> list[float]:
    """Bytes in the saved file, the number of nodes, and seconds."""
    start = time.perf_counter()
    encoder = fit(duckdb.read_parquet(path))
    seconds = time.perf_counter() - start
    encoder.save(path + ".saved")
    return [Path(path + ".saved").stat().st_size, len(encoder.encodings_["code"].tree), seconds]


def measure(job, path: Path) -> list[float]:
    """What ``job`` returns in a new process, followed by that process's peak memory in bytes."""
    command = [sys.executable, __file__, job.__name__, str(path)]
    # Arrow's own allocator reserves 1 GB that it does not use, and the cap would count that.
    settings = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    output = subprocess.check_output(command, env=settings, text=True)
    print(job.__name__, path.name, output, flush=True)
    return json.loads(output.splitlines()[-1])


def report(folder: Path) -> str:
    files = {n: folder / f"{n}.parquet" for n in (10**7, 10**8)}
    for n_rows, path in files.items():
        write_rows(path, n_rows)
    rows = []
    for engine, job in {"DuckDB": on_duckdb, "Polars": on_polars, "Spark": on_spark}.items():
        for n_rows, path in files.items():
            own, bare, *peer, memory = measure(job, path)
            rows.append(
                {
                    "Engine": engine,
                    "Rows": f"{n_rows:,}",
                    "`fit`, s": f"{own:.2f}",
                    "Bare `GROUP BY`, s": f"{bare:.2f}",
                    "Ratio": f"{own / bare:.2f}",
                    "Spark ML `TargetEncoder.fit`, s": f"{peer[0]:.2f}" if peer else "",
                    "Peak memory of Python, MB": f"{memory / 1e6:.0f}",
                }
            )
    duckdb_seconds = float(rows[1]["`fit`, s"])
    _, apply, apply_memory = measure(by_commands, files[10**8])
    write_rows(folder / "many.parquet", 10**7, 8 * CODES)
    few, many = (measure(per_code, path) for path in (files[10**7], folder / "many.parquet"))
    saved, nodes, seconds, memory = ((b - a) / (7 * CODES) for a, b in zip(few, many, strict=True))
    return f"""# Fitting on an engine

From `python scripts/benchmarks/scale.py`, on {machine()}. The Parquet files hold {CODES:,} text
codes on five levels and a binary target. Times are medians of runs that take turns. On DuckDB, the
process has its data segment capped at 2 GB, and Arrow set to the system's allocator, since its own
reserves 1 GB unused. Polars reserves more than that cap leaves, so it runs without. Spark runs
as `local[2]` with its default 1 GB heap. Spark ML's encoder is flat.

{markdown(pd.DataFrame(rows))}

`hiergraph apply` streams the 100 million rows to Parquet in {apply:.0f} s, with a peak of \
{apply_memory / 1e6:.0f} MB.

From 100,000 to 800,000 codes in 10 million rows, each further code adds {nodes:.2f} nodes, \
{saved:.0f} bytes to the saved file, {memory:.0f} bytes to the peak memory of a fit on DuckDB, and \
{seconds * 1e6:.1f} µs.

By extension, a billion rows and ten million codes on this machine would take about \
{10 * duckdb_seconds + 1e7 * seconds:.0f} s on DuckDB and \
{1e7 * memory / 1e9:.0f} GB of memory, and save to
{1e7 * saved / 1e6:.0f} MB. That size has not been run.

## With seven predictors

The default `fit`, which nets them out, beside a bare scan of the same file in which 20 trees of
depth 4, as many as the netting has, score every row. One run each, with the same caps.

{netting(folder)}
"""


if __name__ == "__main__":
    if len(sys.argv) > 1:
        if not sys.argv[1].endswith(("spark", "polars")):
            resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        result = globals()[sys.argv[1]](sys.argv[2])
        # Not ru_maxrss, which a new process inherits from its parent.
        status = dict(
            line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines()
        )
        print(json.dumps([*result, int(status["VmHWM"].split()[0]) * 1024]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            (RESULTS / "scale.md").write_text(report(Path(scratch)))
