import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from hiergraph import EntityEmbedder

RNG = np.random.default_rng(0)
EFFECTS = RNG.normal(size=30)
X = pd.DataFrame({"shop": RNG.integers(30, size=1500), "size": RNG.normal(size=1500)})
Y = 100 + EFFECTS[X["shop"]] + X["size"] + RNG.normal(scale=0.3, size=1500)


@pytest.fixture(scope="module")
def embedder():
    return EntityEmbedder("shop", dimensions=3).fit(X, Y)


def test_vectors_carry_the_planted_effects(embedder):
    vectors = embedder.embeddings_["shop"].loc[list(map(str, range(30)))]
    assert LinearRegression().fit(vectors, EFFECTS).score(vectors, EFFECTS) > 0.9


def test_spellings_share_a_vector_and_unseen_codes_get_the_unknown_one(embedder):
    new = pd.DataFrame({"size": 0.0, "shop": [7, "7", 7.0, 99]}, index=[9, 3, 3, 1])
    out = embedder.transform(new)
    assert out.index.tolist() == [9, 3, 3, 1]
    assert (
        list(out)
        == list(embedder.get_feature_names_out())
        == ["shop_0", "shop_1", "shop_2", "size"]
    )
    expected = embedder.embeddings_["shop"].loc[["7", "7", "7", "(unknown)"]]
    np.testing.assert_array_equal(out.iloc[:, :3], expected)


def test_a_seed_repeats_in_any_frame_and_leaves_torchs_generator_alone(embedder):
    state = torch.get_rng_state()
    again = pickle.loads(pickle.dumps(clone(embedder).fit(pl.from_pandas(X), Y.to_numpy())))
    assert torch.equal(state, torch.get_rng_state())
    out = again.transform(pl.from_pandas(X))
    assert isinstance(out, pl.DataFrame)
    np.testing.assert_array_equal(out.to_numpy(), embedder.transform(X))


@pytest.mark.parametrize("labels", [[False, True], ["a", "b", "c"]])
def test_classes_may_be_booleans_or_text(labels):
    y = np.take(labels, X["shop"][:60] % len(labels))
    assert np.isfinite(EntityEmbedder([0]).fit_transform(X[:60].to_numpy(), y)).all()


def test_training_vectors_do_not_carry_a_noise_target():
    rng = np.random.default_rng(1)
    rare, noise = pd.DataFrame({"shop": rng.integers(400, size=1000)}), rng.normal(size=1000)
    embedder = EntityEmbedder("shop", dimensions=2)
    cross_fitted, in_sample = embedder.fit_transform(rare, noise), embedder.transform(rare)
    explained = [
        LinearRegression().fit(x, noise).score(x, noise) for x in (cross_fitted, in_sample)
    ]
    assert explained[0] < 0.01 and explained[1] > 0.05


def test_a_model_of_the_training_vectors_holds_on_served_ones():
    embedder = EntityEmbedder("shop", dimensions=2, cv=3)
    model = LinearRegression().fit(embedder.fit_transform(X[:1000], Y[:1000]), Y[:1000])
    assert model.score(embedder.transform(X[1000:]), Y[1000:]) > 0.85


def test_the_target_left_in_x_is_no_predictor():
    assert EntityEmbedder("shop").fit(X[:60].assign(y=Y), Y[:60]).predictors_ == ["size"]
    with pytest.raises(ValueError, match="'y' is the target or a code"):
        EntityEmbedder("shop", predictors=["y"]).fit(X[:60].assign(y=Y), "y")


def test_a_weight_repeats_its_row():
    weight = np.arange(60) % 3
    repeated = np.repeat(np.arange(60), weight)
    weighted = EntityEmbedder("shop").fit(X[:60], Y[:60], weight)
    plain = EntityEmbedder("shop").fit(X.iloc[repeated], Y.iloc[repeated])
    pd.testing.assert_frame_equal(weighted.embeddings_["shop"], plain.embeddings_["shop"])


def test_any_two_numbers_are_the_same_two_classes():
    flags = (Y[:60] > 100).to_numpy()
    first, second = (EntityEmbedder("shop").fit(X[:60], y) for y in (flags, 0.5 + flags / 2))
    pd.testing.assert_frame_equal(first.embeddings_["shop"], second.embeddings_["shop"])
