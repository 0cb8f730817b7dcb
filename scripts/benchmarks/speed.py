"""Time the encoder and the embedder beside their peers, and write results/speed.md.

Needs the `peers` extra. Run it on an otherwise idle machine.
"""

from functools import partial

import category_encoders
import pandas as pd
import polars as pl
from graph_peer import stock_infomax
from reporting import RESULTS, machine, markdown
from sklearn.preprocessing import TargetEncoder
from timing import LOANS, SIZES, long_tailed, ours, side_by_side

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy
from hiergraph.datasets import simulate_loans


def row(work, peer, own_job, peer_job):
    own, other = side_by_side(own_job, peer_job)
    times = {"hiergraph, ms": f"{own * 1e3:,.2f}", "Peer": peer, "Peer, ms": f"{other * 1e3:,.1f}"}
    result = {"Work": work, **times, "Times faster": f"{other / own:.1f}"}
    print(result, flush=True)
    return result


def flat(work, X, y):
    jobs = (lambda: ours().fit_transform(X, y), lambda: TargetEncoder().fit_transform(X, y))
    return row(f"`fit_transform`, {work}", "scikit-learn", *jobs)


def encoding():
    yield flat("2,000 rows, 300 codes", *long_tailed(2_000, 300))
    X, y = long_tailed(LOANS, 1_311)
    yield flat("688,081 rows, 1,311 codes", X, y)
    tree = pd.DataFrame({f"HIER_code_{n - 1}": X["code"].str[:n] for n in (2, 3, 4, 5)})
    yield row(
        "The same",
        "category_encoders, `hierarchy=`",
        lambda: ours().fit_transform(X, y),
        lambda: category_encoders.TargetEncoder(cols=["code"], hierarchy=tree).fit_transform(X, y),
    )
    levels, by_columns = tree.join(X), BlendEncoder({"code": Hierarchy.from_columns(list(tree))})
    yield row(
        "The same, ancestors in four columns",
        "scikit-learn, five columns",
        lambda: by_columns.fit_transform(levels, y),
        lambda: TargetEncoder().fit_transform(levels, y),
    )
    X, y = long_tailed(5_000_000, 100_000)
    yield flat("5 million rows, 100,000 codes", X, y)
    own, peer = ours().fit(X, y), TargetEncoder().fit(X, y)
    for work, batches in (
        ("5 million rows", [X]),
        ("10 single rows in a row", [X[i : i + 1] for i in range(10)]),
        # Each call then follows one of the peer's, which has emptied the processor's caches.
        ("one row, cold", [X[:1]]),
    ):
        jobs = (partial(transform_all, encoder, batches) for encoder in (own, peer))
        yield row(f"`transform`, 100,000 codes: {work}", "scikit-learn", *jobs)


def transform_all(encoder, batches) -> None:
    for batch in batches:
        encoder.transform(batch)


def with_predictors():
    for n_rows, n_codes in SIZES[:2]:
        loans = simulate_loans(n_rows, n_codes)
        features, codes = loans.X.drop(columns="NAICS"), loans.X["NAICS"]
        yield row(
            f"`GraphEmbedder.fit`, {n_rows:,} rows, 7 features",
            "PyTorch Geometric",
            partial(GraphEmbedder().fit, features, codes),
            partial(stock_infomax, features, codes),
        )
    for n_rows, n_codes in SIZES:
        loans = simulate_loans(n_rows, n_codes)
        X, text = loans.X.rename(columns={"NAICS": "code"}), loans.X["NAICS"].astype("str")
        levels = pd.DataFrame({f"digits {n}": text.str[:n] for n in range(2, 7)})
        yield row(
            f"`fit_transform` with 7 predictors in the frame, {n_rows:,} rows",
            "scikit-learn, five columns",
            partial(ours().fit_transform, X, loans.y),
            partial(TargetEncoder().fit_transform, levels, loans.y),
        )


def interfaces():
    """Times faster than scikit-learn, for each kind of frame and of code."""
    table = {}
    for n_rows, n_codes in SIZES:
        text, y = long_tailed(n_rows, n_codes, seed=1)
        kinds = {"text": "str", "objects": object, "integers": int, "categories": "category"}
        frames = {f"pandas, {name}": text.astype(dtype) for name, dtype in kinds.items()}
        kinds = {"text": pl.String, "integers": pl.Int64, "categories": pl.Categorical}
        frames |= {f"Polars, {k}": pl.from_pandas(text).cast(dtype) for k, dtype in kinds.items()}
        for name, X in frames.items():
            encoders, ratios = (ours(), TargetEncoder()), []
            for method, arguments in (("fit_transform", (X, y)), ("transform", (X,))):
                jobs = (partial(getattr(e, method), *arguments) for e in encoders)
                own, other = side_by_side(*jobs, seconds=0.3, rounds=1 if n_rows > LOANS else 3)
                ratios.append(f"{other / own:.1f}")
            table.setdefault(name, {})[f"{n_rows:,} rows, {n_codes:,} codes"] = " / ".join(ratios)
            print(name, n_rows, ratios, flush=True)
    return pd.DataFrame(table).T.reset_index(names="Codes")


if __name__ == "__main__":
    main = markdown(pd.DataFrame([*encoding(), *with_predictors()]))
    (RESULTS / "speed.md").write_text(f"""# Speed of encoding and embedding

From `python scripts/benchmarks/speed.py`, on {machine()}. Each figure is the median wall time of
runs that take turns with the peer's. Codes are six-digit text with a long-tailed frequency, and
the target is binary. hiergraph blends five levels by the Bayes rule and cross-fits; scikit-learn's
`TargetEncoder` cross-fits one flat level; category_encoders does not cross-fit.

{main}

## By kind of frame and code

Times faster than scikit-learn: `fit_transform` / `transform`.

{markdown(interfaces())}
""")
