"""What an evaluation found: all that the charts and the report read."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from hiergraph.evaluation.explain import Dependence
from hiergraph.evaluation.methods import Method
from hiergraph.evaluation.problem import Problem
from hiergraph.evaluation.scores import Estimate, Scores
from hiergraph.evaluation.verdict import Verdict
from hiergraph.graph.code_map import CodeMap


@dataclass(repr=False, eq=False)
class Measurements:
    """The attributes of an `Evaluation`, which describes them."""

    problem: Problem
    methods: list[Method]
    design: str
    scores: Scores
    verdict: Verdict
    tree: pd.DataFrame
    variances: pd.DataFrame
    map: CodeMap | None
    dependence: dict[str, Dependence]
    notes: list[str]
    source: str = "Table"
    published: dict[str, pd.DataFrame] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row per method, model, split and metric, with a 95% interval."""
        table = self.scores.table()
        observing = [method.name for method in self.methods if method.observes]
        return table.assign(saw_unlabelled_rows=table["method"].isin(observing).astype(int))

    @cached_property
    def gain_by_count(self) -> pd.DataFrame:
        """Each method's gain in bands of the code's number of training rows."""
        return self.scores.gain_by_count()

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each other method's scores less the advised one's, on the same rows and resamples."""
        return self.scores.differences(self.verdict.method)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """For each method that can be advised, predicted and actual means by tenth."""
        tables = [self.scores.calibration(m.name) for m in self.methods if m.recipe]
        return pd.concat(tables, ignore_index=True)

    @property
    def codes(self) -> pd.DataFrame:
        """Each code column's verdict, and its gain beside the others on each kind of code."""
        records = [
            (name, ", ".join(v.beside), v.decision, v.method, split, *finding.gain)
            for name, v in self.verdicts.items()
            for split, finding in v.findings.items()
        ]
        columns = ["code", "beside", "decision", "method", "split", *Estimate._fields]
        return pd.DataFrame(records, columns=columns)
