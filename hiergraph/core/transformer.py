"""scikit-learn's ``set_output``, for transformers whose output's columns follow their input's."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import narwhals as nw
import pandas as pd
from sklearn import get_config
from sklearn.base import TransformerMixin

from hiergraph.core.checks import check_choice
from hiergraph.core.frames import has_names


class FrameTransformer(TransformerMixin):
    """scikit-learn would name the output by position, after the columns of training.

    A later frame may lack the target and have an id, so here each column keeps its own name.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **options)
        for method in {"transform", "fit_transform"} & vars(cls).keys():
            setattr(cls, method, _in_container(vars(cls)[method]))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the kind of frame that ``transform`` and ``fit_transform`` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            "default" is the input's own kind. None changes nothing.

        Returns
        -------
        self : object
            This transformer.
        """
        if transform is not None:
            # The attribute that scikit-learn's clone copies, and its meta-estimators read.
            self._sklearn_output_config = {"transform": transform}
        return self


def _in_container(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapped(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        result = method(self, X, *arguments, **options)
        own = getattr(self, "_sklearn_output_config", {})
        if (kind := own.get("transform") or get_config()["transform_output"]) == "default":
            return result
        check_choice(kind, "set_output's transform", ("default", "pandas", "polars"))
        frame = nw.from_native(result, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        elif not isinstance(frame, nw.DataFrame):
            frame = nw.from_native(pd.DataFrame(result).infer_objects())
        if not (has_names(X) and hasattr(self, "feature_names_in_")):
            frame = nw.from_native(frame.to_pandas().set_axis(self.get_feature_names_out(), axis=1))
        return frame.to_pandas() if kind == "pandas" else frame.to_polars()

    return wrapped
