import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from hiergraph import BlendClassifier, BlendRegressor


@pytest.mark.filterwarnings("ignore:.*looks like a leak")
@parametrize_with_checks(
    [
        BlendClassifier(),
        BlendRegressor(),
        BlendClassifier(base="linear"),
        BlendRegressor(base="linear"),
    ],
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)
