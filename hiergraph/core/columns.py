"""Which columns come in and which go out, in what order."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiergraph.core.frames import check_width, examples, names_of, require

# The output columns of each code column, as suffixes of its name.
type Suffixes = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class ColumnLayout:
    """The columns seen in training.

    ``consumed`` are ancestor columns. ``optional`` ones held the target, weights or folds: they
    pass through where present. Without ``named`` columns, they are matched by position.
    """

    columns: Sequence[str]
    consumed: Sequence[str]
    optional: Sequence[str]
    named: bool

    def aligned(self, frame: Any, named: bool, owner: object) -> tuple[Any, Sequence[str]]:
        """``frame`` under the training names, and its columns; or an error saying what it lacks."""
        names = names_of(frame)
        if named and self.named:
            require(names, (name for name in self.columns if name not in self.optional))
            return frame, names
        check_width(len(names), len(self.columns), type(owner).__name__)
        if set(names) == set(self.columns):
            return frame, names
        return frame.rename(dict(zip(names, self.columns, strict=True))), self.columns

    def record(self, estimator: Any) -> None:
        """Set scikit-learn's attributes for the input's columns."""
        estimator.n_features_in_ = len(self.columns)
        vars(estimator).pop("feature_names_in_", None)
        if self.named:
            estimator.feature_names_in_ = np.array(self.columns, dtype=object)

    def outputs(self, suffixes: Suffixes, present: Sequence[str] | None = None) -> list[str]:
        """The output's columns: those of training in their order, then any others ``present``."""
        sources = list(self.columns)
        if present is not None and list(present) != sources:
            trained, there = set(sources), set(present)
            sources = [n for n in sources if n in there] + [n for n in present if n not in trained]
        # A set of codes from several columns has a name of its own.
        sources += [name for name in suffixes if name not in sources]
        names = [
            name + suffix
            for name in sources
            for suffix in suffixes.get(name, () if name in self.consumed else [""])
        ]
        if len(set(names)) < len(names):
            clashes = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(
                f"The output would have the column {examples(clashes)} twice. Rename it in X."
            )
        return names

    def names_out(self, suffixes: Suffixes, input_features: Any) -> list[str]:
        """The output's columns, given scikit-learn's names for those of the input."""
        names = self.columns if self.named else [f"x{i}" for i in range(len(self.columns))]
        if input_features is not None:
            given = [str(name) for name in input_features]
            if self.named and given != list(names):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != len(names):
                raise ValueError(f"input_features should have length equal to {len(names)}.")
            names = given
        new = dict(zip(self.columns, names, strict=True))
        renamed = ColumnLayout(names, [new[name] for name in self.consumed], (), named=True)
        return renamed.outputs({new.get(name, name): own for name, own in suffixes.items()})


def beside_code(column: str, suffix: str) -> str:
    """The name of an output, where the code is kept under its own."""
    return column + (suffix or "_value")


def check_distinct(columns: Collection[str]) -> None:
    """Refuse output columns of one name. Databases do not tell names apart by case."""
    counts = Counter(name.lower() for name in columns)
    if repeated := [name for name in columns if counts[name.lower()] > 1]:
        raise ValueError(
            f"The output would have the column {repeated[0]!r} twice. Rename it in the input."
        )
