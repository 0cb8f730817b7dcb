import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from hiergraph import BlendClassifier, BlendRegressor

BY_FOLDS = {
    "check_sample_weight_equivalence_on_dense_data": "trees draw their rows and folds at random"
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*looks like a leak")
@parametrize_with_checks(
    [
        BlendClassifier(),
        BlendRegressor(),
        BlendClassifier(base="linear"),
        BlendRegressor(base="linear"),
    ],
    expected_failed_checks=lambda model: BY_FOLDS if model.base == "trees" else {},
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)
