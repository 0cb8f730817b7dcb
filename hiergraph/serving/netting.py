"""What an encoder's sums are net of, kept so that any rows can be summed in the same way."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np

from hiergraph.blend.netting import PredictorModel, against_rest
from hiergraph.blend.sums import NodeSums
from hiergraph.core.batches import with_computed
from hiergraph.core.folds import Folds
from hiergraph.core.frames import Eager, Floats, Lazy, collected
from hiergraph.core.lazy import narrowed
from hiergraph.core.response import Response
from hiergraph.core.storage import State
from hiergraph.hierarchy.rows import EngineRows, Rows
from hiergraph.predictors.matrix import Matrix
from hiergraph.serving.encoding import Encoding

type Summed = tuple[NodeSums, NodeSums | None]


@dataclass(frozen=True)
class OtherCode:
    """A code's effects, on top of the offsets that it was summed with.

    ``effects`` has shape (n_folds + 1, n_outputs, n_nodes); the last is from all rows.
    """

    encoding: Encoding
    effects: Floats

    @classmethod
    def of(cls, encoding: Encoding, out_of_fold: NodeSums | None = None) -> Self:
        effects = []
        for sums in filter(None, [out_of_fold, encoding.all_sums]):
            family, link = sums.family, sums.family.task.link
            effect = link(encoding.blender.blend(sums)[1]) - link(family.raw(sums.sums).mean)
            effects.append(effect + family.excess(sums.sums))
        return cls(encoding, np.concatenate(effects))

    def at(self, frame: Eager) -> Floats:
        own = self.encoding
        codes = own.hierarchy.read(frame, own.column, own.spellings)
        return self.effects.take(
            (own.matcher.cells(codes.paths) % len(own.tree))[codes.index], axis=-1
        )


@dataclass(frozen=True)
class Netting:
    """The model of the predictors, if there is one, and whether ``codes`` are net of one another.

    ``task`` is that whose link does the netting.
    """

    task: str
    matrix: Matrix
    model: PredictorModel | None
    codes: bool

    def offsets(self, frame: Eager, given: Any, others: Sequence[OtherCode]) -> Floats:
        """Shape (n_fits, n_outputs, n_rows)."""
        margin = self.model.predict(self.matrix.read(frame)) if self.model else np.array(given or 0)
        margins = margin + sum(other.at(frame) for other in others) if others else margin[None]
        return np.array([against_rest(own) for own in margins])

    def sums(
        self,
        frame: Eager | Lazy,
        rows: Rows,
        response: Response,
        others: Sequence[OtherCode],
        folds: Folds | None = None,
    ) -> Summed:
        """A code's net sums over all rows and, given folds, over those outside each."""
        if isinstance(frame, nw.LazyFrame):
            assert isinstance(rows, EngineRows)
            rows.frame, response, offsets = self._scored(frame, rows, response, others, folds)
            folds = folds and Folds(nw.col("_hiergraph_fold"), folds.size)
        else:
            offsets = self.offsets(frame, response.offsets, others)
            response = response.updated(offsets=offsets[-1])
        return self.gather(rows, response, offsets, folds)

    def gather(self, rows: Rows, response: Response, offsets: Any, folds: Folds | None) -> Summed:
        """The sums net of ``offsets``: one set for all fits, or else each fold's and all rows'."""
        factors = self.task != response.target.task
        fits = [replace(response, offsets=own) for own in offsets]
        if folds is None or len(fits) == 1:
            return NodeSums.gather(rows, fits, folds, factors=factors).cross_fits(folds)
        for fold, fit in enumerate(fits[:-1]):
            outside = folds.of_row != fold
            outside = outside.cast(nw.Float64) if isinstance(outside, nw.Expr) else 1.0 * outside
            fits[fold] = replace(fit, weight=response.weighted(outside))
        sums = NodeSums.gather(rows, fits, factors=factors)
        return sums.take(slice(-1, None)), sums.take(slice(-1))

    def to_state(self) -> State:
        model = self.model and self.model.to_state()
        return vars(self) | {"matrix": asdict(self.matrix), "model": model}

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = state["model"] and PredictorModel.from_state(state["model"])
        return cls(state["task"], Matrix.from_state(state["matrix"]), model, state["codes"])

    def _scored(
        self,
        frame: Lazy,
        rows: Rows,
        response: Response,
        others: Sequence[OtherCode],
        folds: Folds | None,
    ) -> tuple[Lazy, Response, Any]:
        """A frame of what is to be summed, with the response and the offsets as its columns."""

        def offsets(batch: Eager) -> Floats:
            return self.offsets(batch, named.on(batch).offsets, others)

        def columns(batch: Eager) -> dict[str, Floats]:
            found = offsets(batch)
            return dict(zip(names.flat, found.reshape(names.size, len(batch)), strict=True))

        keys = [*rows.hierarchy.columns, rows.column]
        reads = [*keys, *(column.name for column in self.matrix.columns)]
        reads += [n for o in others for n in (*o.encoding.hierarchy.columns, o.encoding.column)]
        terms, named = response.named()
        terms |= {"_hiergraph_fold": folds.of_row} if folds else {}
        frame = narrowed(frame, reads, **terms)
        first = offsets(head := collected(frame.head(1000)))
        names = np.array([f"_hiergraph_{i}" for i in range(first[..., 0].size)], object)
        names = names.reshape(first.shape[:2])
        origin = replace(named.on(head), weight=None).updated(offsets=first[-1]).origin
        return (
            with_computed(frame, columns, [*keys, *terms]),
            replace(named, origin=origin),
            [[nw.col(name) for name in fit] for fit in names],
        )
