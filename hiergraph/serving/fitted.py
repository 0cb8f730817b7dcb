"""All that a fitted BlendEncoder knows. docs/production.md has the saved format."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from sklearn.base import clone

from hiergraph.blend.history import History
from hiergraph.blend.sums import NodeSums
from hiergraph.core.columns import ColumnLayout
from hiergraph.core.frames import Eager, Lazy, examples, names_of, require
from hiergraph.core.periods import by_period
from hiergraph.core.response import Response, read_response
from hiergraph.core.storage import State
from hiergraph.core.target import Target
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.rows import group_rows
from hiergraph.predictors.clock import read_times
from hiergraph.predictors.matrix import Column
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.netting import Netting, OtherCode
from hiergraph.serving.sets import SetEncoding
lazy from hiergraph.graph.embedder import GraphEmbedder
lazy from hiergraph.graph.pyramid import KMeansPyramid

ONE_GRAPH = (
    "An embedder or a pyramid learned on one part would differ from another part's. Use a "
    "given Hierarchy with no embedder; or fit once, and add later rows with partial_fit."
)


@dataclass(frozen=True)
class Fitted:
    """Encodings, embedders and pyramids are listed by code column.

    Attributes
    ----------
    sets : dict
        The columns with several codes a row, which hold their own graph parts.
    netted : list of str
        The columns that were netted out.
    netting : Netting or None
        How they were. A file of format 1 lacks it.
    weight_unit : float
        The ``sample_weight`` of one row.
    clock : Column or None
        How the time is read.
    files : list of (int, str)
        The size and SHA-256 digest of each training file, if the rows came from files.
    """

    layout: ColumnLayout
    encodings: dict[str, Encoding]
    sets: dict[str, SetEncoding]
    predictors: Sequence[str]
    netted: Sequence[str]
    netting: Netting | None
    embedders: dict[str, GraphEmbedder]
    pyramids: dict[str, KMeansPyramid]
    weight_unit: float
    clock: Column | None
    files: Sequence[tuple[int, str]] = ()

    @property
    def target(self) -> Target:
        targets = [e.sums.target for e in self.encodings.values()]
        return [*targets, *(own.target for own in self.sets.values())][0]

    @property
    def has_exposure(self) -> bool:
        sums = [e.sums.sums for e in self.encodings.values()]
        return "exposure" in [*sums, *(own.code.figures for own in self.sets.values())][0]

    @property
    def columns(self) -> dict[str, Encoding | SetEncoding]:
        return {**self.encodings, **self.sets}

    @property
    def suffixes(self) -> dict[str, Sequence[str]]:
        return {name: encoding.suffixes for name, encoding in self.columns.items()}

    @property
    def code_columns(self) -> list[str]:
        """The columns of codes and of their ancestors."""
        single = [n for name, e in self.encodings.items() for n in (*e.hierarchy.columns, name)]
        return single + [name for own in self.sets.values() for name in own.code.columns]

    def single(self, job: str, remedy: str) -> dict[str, Encoding]:
        """The encodings, for a ``job`` that takes only one code a row."""
        if self.sets:
            raise ValueError(
                f"{job} takes one code a row, and {examples(self.sets)} has several. {remedy}"
            )
        return self.encodings

    def observed(self, frame: Eager | Lazy) -> Self:
        """With the codes that have no labelled rows described by those of ``frame``."""
        new = self._placed(frame, final=False)
        new = replace(new, sets={name: own.observed(frame) for name, own in self.sets.items()})
        for name, embedder in self.embedders.items():
            old = new.encodings[name]
            rows = group_rows(frame, name, old.hierarchy, old.spellings)
            vectors = embedder.node_vectors(frame, rows)
            new.encodings[name] = old.observed(rows.tree, vectors)
        return new

    def added(self, frame: Eager | Lazy, given: Mapping[str, Any], task: str) -> Self:
        """With more rows, whose target is in ``given``. ``task`` is the encoder's argument."""
        self.single("partial_fit", "Call fit on all rows.")
        netting, new = self.netting, self._placed(frame, final=True)
        if self.netted:
            task = self.target.task
        response = read_response(frame, task, unit=self.weight_unit, **given)
        if self.netted:
            response = self._nettable(response)
        clock = self.clock
        periods = by_period(read_times(frame, clock.name, clock)[0]) if clock else None
        for name, old in sorted(new.encodings.items(), key=lambda item: len(item[1].tree)):
            rows, vectors = group_rows(frame, name, old.hierarchy, old.spellings), None
            if name in self.embedders:
                vectors = self.embedders[name].node_vectors(frame, rows, response.weight)
            if netting:
                others = [e for n, e in new.encodings.items() if netting.codes and n != name]
                sums, _ = netting.sums(
                    frame, rows, response, list(map(OtherCode.of, others)), periods
                )
            else:
                sums = NodeSums.gather(rows, response, periods)
            summed = History(sums, periods.times) if periods else sums
            new.encodings[name] = old.added(summed, rows.spellings, vectors, task)
        return new

    def merged(self, other: Fitted, task: str) -> Self:
        """With the rows that ``other`` was fitted on."""
        for side in (self, other):
            side.single("merge", "Call fit on all rows.")
        if netted := self.netted or other.netted:
            raise ValueError(
                f"Each encoder has netted out {examples(netted)} by a model of its own, so their "
                "sums do not add. Use partial_fit; or fit both with net=False, or with offset=."
            )
        if self.embedders or self.pyramids or other.embedders or other.pyramids:
            raise ValueError(ONE_GRAPH)
        mine, yours = (
            {n: (e.hierarchy, e.blender.settings, side.clock) for n, e in side.encodings.items()}
            for side in (self, other)
        )
        if mine != yours:
            raise ValueError(
                f"Encoders merge only with the same code columns, hierarchies and blend settings. "
                f"One has {mine}, the other {yours}."
            )
        encodings = {
            name: self.encodings[name].added(
                theirs.history or theirs.sums, theirs.spellings, None, task
            )
            for name, theirs in other.encodings.items()
        }
        return replace(self, encodings=encodings)

    def graph_arguments(self) -> dict[str, Any]:
        """The estimator's ``codes`` and ``embedder``."""
        codes = {name: encoding.hierarchy for name, encoding in self.encodings.items()}
        codes |= {name: own.code.argument for name, own in self.sets.items()}
        embedders = [*self.embedders.values(), *(own.code.embedder for own in self.sets.values())]
        return {
            "codes": codes | clone(self.pyramids),
            "embedder": clone(embedders[0]) if any(embedders) else None,
        }

    def to_state(self) -> State:
        codes = [
            {
                "hierarchy": None if name in self.pyramids else encoding.hierarchy.to_state(),
                "pyramid": self.pyramids[name].to_state() if name in self.pyramids else None,
                "embedder": self.embedders[name].to_state() if name in self.embedders else None,
                "encoding": encoding.to_state(),
            }
            for name, encoding in self.encodings.items()
        ]
        plain = {name: getattr(self, name) for name in _PLAIN}
        return {
            **plain,
            "layout": asdict(self.layout),
            "target": asdict(self.target),
            "netting": self.netting and self.netting.to_state(),
            "clock": self.clock and asdict(self.clock),
            "codes": codes,
            "sets": {name: own.to_state() for name, own in self.sets.items()},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        target = Target.from_state(state["target"])
        encodings, embedders, pyramids = {}, {}, {}
        for code in state["codes"]:
            name = code["encoding"]["column"]
            if code["pyramid"]:
                pyramids[name] = KMeansPyramid.from_state(code["pyramid"])
                hierarchy: Hierarchy = pyramids[name].hierarchy_
            else:
                hierarchy = Hierarchy.from_state(code["hierarchy"])
            if code["embedder"]:
                embedders[name] = GraphEmbedder.from_state(code["embedder"])
            encodings[name] = Encoding.from_state(code["encoding"], hierarchy, target)
        plain = {name: state[name] for name in _PLAIN}
        plain["files"] = [(size, digest) for size, digest in state["files"]]
        layout = ColumnLayout(**state["layout"])
        plain["clock"] = state["clock"] and Column(**state["clock"])
        plain["netting"] = state["netting"] and Netting.from_state(state["netting"])
        sets = {name: SetEncoding.from_state(own, target) for name, own in state["sets"].items()}
        return cls(layout, encodings, sets, embedders=embedders, pyramids=pyramids, **plain)

    def _nettable(self, response: Response) -> Response:
        """New rows under the fitted target, or an error if the fitted netting can't take them."""
        target = self.target.join(response.target, self.target.task)
        if self.netting is None:
            cause = "This encoder was saved without its model of the predictors"
        elif target.classes != self.target.classes:
            cause = f"The other columns were netted out for the classes {self.target.values}"
        elif self.netting.model and response.offsets is not None:
            cause = "This encoder nets out its predictors, and takes no offset="
        elif self.netting.task != target.task and response.extent[0] < 0:
            cause = "The predictors were netted out as factors, and y is now negative in some rows"
        else:
            return replace(response, target=target)
        raise ValueError(f"{cause}, so these rows can't be added. Call fit on all rows.")

    def _placed(self, frame: Eager | Lazy, *, final: bool) -> Self:
        """A copy with the new codes of ``frame`` placed in the pyramids."""
        require(names_of(frame), self.code_columns)
        pyramids, encodings = {}, dict(self.encodings)
        for name, pyramid in self.pyramids.items():
            pyramids[name] = deepcopy(pyramid).observe(frame, name, final=final)
            encodings[name] = replace(encodings[name], hierarchy=pyramids[name].hierarchy_)
        return replace(self, encodings=encodings, pyramids=pyramids)


_PLAIN = ("predictors", "netted", "weight_unit", "files")
