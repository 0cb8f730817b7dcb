"""A method's estimator, as an object to run and as a program to paste."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sklearn.preprocessing import TargetEncoder

from hiergraph.encoders.blend import BlendEncoder
from hiergraph.evaluation.problem import Problem
from hiergraph.graph.pyramid import KMeansPyramid


@dataclass(frozen=True)
class Recipe:
    """An ``estimator`` with its arguments, and the ``columns`` that it reads. None is no code."""

    estimator: type | None = None
    codes: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    columns: Sequence[str] = ()

    @property
    def observes(self) -> bool:
        """Whether it reads the unlabelled rows of new codes."""
        learned = any(isinstance(source, KMeansPyramid) for source in self.codes.values())
        return learned or "embedder" in self.settings

    def build(self, seed: int) -> Any:
        assert self.estimator is not None
        return self.estimator(dict(self.codes), **self.settings, random_state=seed)


class Origin(NamedTuple):
    """Python that reads the rows: its ``imports``, the ``table``, and hierarchies by column."""

    imports: Sequence[str]
    table: str
    hierarchies: Mapping[str, str]


def is_tabled(source: Any) -> bool:
    """Whether this is a hierarchy that was made from a table, and is too long to write out."""
    return getattr(source, "kind", "") in ("table", "recoded")


def program(problem: Problem, recipe: Recipe, origin: Origin | None = None) -> str:
    """Python that runs as it is: the estimator, a function that fits it, and a call on ``origin``.

    Users' text enters only through ``repr``.
    """
    imports, parameters, shown = _imports(recipe), ["table"], []
    for column, source in recipe.codes.items():
        text = repr(source)
        if is_tabled(source):
            if origin:
                text = origin.hierarchies[column]
            else:
                parameters.append(text := f"hierarchy_{len(parameters)}")
        shown.append(f"{column!r}: {text}")
    name, function, body = _fitting(problem, recipe)
    top = []
    if recipe.estimator:
        arguments = [] if recipe.estimator is TargetEncoder else [f"{{{', '.join(shown)}}}"]
        arguments += [f"{key}={value!r}" for key, value in recipe.settings.items()]
        top = [f"{name} = {recipe.estimator.__name__}(", *(f"    {a}," for a in arguments), ")"]
    if len(parameters) > 1:
        top, body = [], [*top, *body[:-1], f"{body[-1]}{', encoder' * (name == 'encoder')}"]
    blocks = [
        [*imports, *(origin.imports if origin else ())],
        top,
        [f"def {function}({', '.join(parameters)}):", *(f"    {line}" for line in body)],
        [f"table = {origin.table}", f"result = {function}(table)"] if origin else [],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _imports(recipe: Recipe) -> list[str]:
    if recipe.estimator is TargetEncoder:
        return ["from sklearn.preprocessing import TargetEncoder"]
    if recipe.estimator is None:
        return []
    names = {recipe.estimator.__name__}
    names |= {"GraphEmbedder"} if "embedder" in recipe.settings else set()
    for source in filter(None, recipe.codes.values()):
        names.add("KMeansPyramid" if isinstance(source, KMeansPyramid) else "Hierarchy")
    return [f"from hiergraph import {', '.join(sorted(names))}"]


def _fitting(problem: Problem, recipe: Recipe) -> tuple[str, str, list[str]]:
    """The estimator's name, and the name and the lines of a function of a pandas ``table``."""
    if recipe.estimator is None:
        dropped = [*problem.hierarchy.columns, problem.code]
        return "", "without_code", [f"return table.drop(columns={dropped!r})"]
    weight, exposure, time = problem.roles
    y = f"table[{problem.target!r}]"
    y += f" == {problem.classes[-1]!r}" if problem.task == "binary" else ""
    needed = [problem.target, *filter(None, [time])]
    lines = [f"table = table.dropna(subset={needed!r})"]
    for name in needed:
        labels = name == problem.target and any(isinstance(c, str) for c in problem.classes)
        if labels or f"no {name}" in problem.dropped:
            lines.append(f"table = table[table[{name!r}].astype(str).str.strip() != '']")
    if recipe.estimator is TargetEncoder:
        if exposure:
            lines.append(f"table = table[table[{exposure!r}] > 0]")
            y += f" / table[{exposure!r}]"
        X = f"table[{list(recipe.codes)!r}].astype(str)"
        return "encoder", "encode", [*lines, f"return encoder.fit_transform({X}, {y})"]
    roles = {"sample_weight": weight, "exposure": exposure}
    given = "".join(f", {role}=table[{name!r}]" for role, name in roles.items() if name)
    lines += [f"X = table[{list(recipe.columns)!r}]", f"y = {y}"]
    if recipe.estimator is not BlendEncoder:
        return "model", "fit", [*lines, f"return model.fit(X, y{given})"]
    first = "encoder.observe and then " * recipe.observes
    lines.append(
        f"# These are the training rows' values. For new rows, use {first}encoder.transform."
    )
    return "encoder", "encode", [*lines, f"return encoder.fit_transform(X, y{given})"]
