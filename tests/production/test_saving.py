import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

import hiergraph
from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

SAVED = Path(__file__).parent / "saved"
loans = simulate_loans(900, 60)
X = loans.X.assign(dept=loans.X["NAICS"].str[:2], region=np.resize(["n", "s", None], 900))
y, late = loans.y, (X["NAICS"] >= "7").to_numpy()
SOURCES = {
    "flat": None,
    "naics": Hierarchy.naics(),
    "prefixes": Hierarchy.from_prefixes([2, 4], width=6, ignore="."),
    "delimiter": Hierarchy.from_delimiter("2"),
    "columns": Hierarchy.from_columns(["dept"]),
    "table": Hierarchy.from_table(loans.codes.reset_index(), "NAICS", "sector"),
    "pyramid": KMeansPyramid(Hierarchy.naics(), GraphEmbedder(3, 5)),
    "given vectors": KMeansPyramid([4], loans.codes[["effect"]]),
}


@pytest.fixture
def path(tmp_path):
    BlendEncoder({"NAICS": Hierarchy.naics()}, net=False).fit(X, y).save(tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize("source", SOURCES)
def test_a_loaded_encoder_is_the_saved_one(tmp_path, source):
    codes, embedder = {"NAICS": SOURCES[source]}, GraphEmbedder(epochs=5)
    saved = BlendEncoder(codes, embedder=embedder, net=False, extras=["se", "level"])
    saved.fit(X[~late], y[~late]).observe(X[late][:30]).save(tmp_path / "saved")
    loaded = hiergraph.load(tmp_path / "saved")
    steps = [
        lambda e: e,
        lambda e: e.observe(X[late]),
        lambda e: e.partial_fit(X[late], y[late]),
        lambda e: clone(e).fit(X, y),
    ]
    for step in steps:
        assert step(loaded).transform(X).equals(step(saved).transform(X))
        assert loaded.table().equals(saved.table())


def test_serving_in_a_new_process_loads_neither_torch_nor_xgboost(tmp_path):
    encoder = BlendEncoder({"NAICS": KMeansPyramid([5])}, embedder=GraphEmbedder(epochs=5))
    encoder.fit(X[~late], np.where(y, "bad", "good")[~late]).save(tmp_path / "saved")
    X.to_parquet(tmp_path / "rows.parquet")
    program = (
        "import sys, pandas as pd, hiergraph; X = pd.read_parquet('rows.parquet');"
        "hiergraph.load('saved').observe(X).transform(X).to_parquet('out.parquet');"
        "assert not {'torch', 'xgboost'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
    found = pd.read_parquet(tmp_path / "out.parquet")["NAICS"]
    assert found.equals(encoder.observe(X).transform(X)["NAICS"])


def test_size_does_not_grow_with_rows(path, tmp_path):
    encoder = hiergraph.load(path).fit(pd.concat([X] * 50), np.tile(y, 50))
    encoder.save(tmp_path / "larger")
    assert (tmp_path / "larger").stat().st_size < 1.2 * path.stat().st_size


def test_a_damaged_file_is_refused(path):
    content = path.read_bytes()
    for damaged in (b"", b"code,y\n", content[:-1], content[: len(content) // 2]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated, damaged or not a hiergraph file"):
            hiergraph.load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    content, expected, refused = path.read_bytes(), hiergraph.load(path).table(), 0
    for at in range(0, len(content), 23):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        try:
            assert hiergraph.load(path).table().equals(expected)
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > 0.8 * len(content) / 23


def test_a_newer_file_names_both_formats(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 99}))
    with pytest.raises(ValueError, match=r"has format 99, .* up to 2"):
        hiergraph.load(path)


def test_an_interrupted_save_leaves_the_earlier_file(path, monkeypatch):
    content, encoder = path.read_bytes(), hiergraph.load(path)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        encoder.save(path)
    assert path.read_bytes() == content and list(path.parent.iterdir()) == [path]


def test_a_splitter_is_not_replaced_by_random_folds(path):
    BlendEncoder("NAICS", cv=TimeSeriesSplit(), net=False).fit(X, y).save(path)
    with pytest.raises(ValueError, match="set it again after loading"):
        hiergraph.load(path).fit_transform(X, y)


@pytest.mark.filterwarnings("ignore:.*no known ancestor")
def test_format_1_opens_whole():
    """The files were written by format 1 from simulated loans. Never write them again."""
    encoder = hiergraph.load(SAVED / "format1.hiergraph")
    rows, expected = (pd.read_parquet(SAVED / f"format1_{n}.parquet") for n in ("rows", "values"))
    steps = {
        "loaded": lambda: encoder,
        "observed": lambda: encoder.observe(rows),
        "updated": lambda: encoder.partial_fit(rows, "default"),
    }
    for name, step in steps.items():
        wanted = expected.loc[name]
        pd.testing.assert_frame_equal(step().transform(rows)[list(wanted)], wanted, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*no known ancestor")
@pytest.mark.parametrize("name", ["timed", "sets", "classifier", "regressor", "glm"])
def test_format_2_opens_whole(name):
    """The files were written by format 2 from simulated loans. Never write them again."""
    fitted = hiergraph.load(SAVED / f"format2_{name}.hiergraph")
    rows, expected = (pd.read_parquet(SAVED / f"format2_{n}.parquet") for n in ("rows", "values"))
    found = {
        "loaded": fitted.explain(rows) if hasattr(fitted, "explain") else fitted.transform(rows)
    }
    if name == "timed":
        found["updated"] = fitted.partial_fit(rows, "default").transform(rows)
    elif name == "regressor":
        found["bounds"] = pd.DataFrame(fitted.predict_interval(rows), columns=["low", "high"])
    elif name != "glm":
        observed = fitted.observe(rows)
        found["observed"] = (observed.transform if name == "sets" else observed.explain)(rows)
    for step, values in found.items():
        wanted = expected.filter(like=f"{name}/{step}/").rename(columns=lambda c: c.split("/")[2])
        assert not wanted.empty
        pd.testing.assert_frame_equal(values[list(wanted)], wanted, rtol=1e-5, atol=1e-7)
