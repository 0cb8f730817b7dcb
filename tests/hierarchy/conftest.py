"""Every way to get a code's value from training rows."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from hiergraph import BlendClassifier, BlendEncoder, BlendRegressor, CodeSet, load


@pytest.fixture(params=["saved", "lazy", "sql", "set", "classifier", "regressor"])
def values(request, tmp_path):
    """Fit on the column ``code`` of ``rows``, whose targets have these ``rates``; score others."""

    def fit_and_score(hierarchy, rows, rates, asked):
        rows, asked = (
            pd.DataFrame(r if isinstance(r, dict) else {"code": r}) for r in (rows, asked)
        )
        train = rows.loc[rows.index.repeat(100)].reset_index(drop=True)
        train["y"] = (np.arange(100) < 100 * np.array(rates)[:, None]).ravel().astype(int)
        if request.param == "set" and hierarchy.columns:
            pytest.skip("A set has no ancestor columns.")
        if request.param in ("classifier", "regressor"):
            kind = BlendClassifier if request.param == "classifier" else BlendRegressor
            kind({"code": hierarchy}, random_state=0).fit(train, "y").save(tmp_path / "model")
            model = load(tmp_path / "model")
            return (
                model.predict(asked) if kind is BlendRegressor else model.predict_proba(asked)[:, 1]
            )
        source = CodeSet(hierarchy, delimiter="&") if request.param == "set" else hierarchy
        encoder = BlendEncoder({"code": source}, random_state=0)
        if request.param == "lazy":
            lazy = pl.from_pandas(train).lazy().with_row_index("id")
            encoder.set_params(predictors=[]).fit_transform(lazy, "y", key="id").collect()
            scored = encoder.transform(pl.from_pandas(asked).lazy().with_row_index("id"))
            return scored.collect()["code"].to_numpy()
        encoder.fit(train, "y").save(tmp_path / "encoder")
        encoder = load(tmp_path / "encoder")
        if request.param == "sql":
            asked["id"] = asked.index
            return duckdb.sql(encoder.to_sql("asked")).order("id").df()["code"].to_numpy()
        return np.hstack([encoder.transform(asked[i : i + 1])["code"] for i in asked.index])

    return fit_and_score
