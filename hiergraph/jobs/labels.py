"""Find the class that a user means."""

from collections.abc import Sequence
from typing import Any

from hiergraph.core.frames import examples
from hiergraph.core.names import folded


def positive_label(typed: str, labels: Sequence[Any], task: str) -> Any:
    """The one of two ``labels`` that is written as ``typed``, or else that has its meaning.

    >>> positive_label("1.0", [0, 1], "binary"), positive_label("yes", ["No", "Yes"], "binary")
    (1, 'Yes')
    """
    if task != "binary":
        raise ValueError(f"--positive names one of two classes, and the task is {task}. Remove it.")
    for key in (str, _meaning):
        fits = [label for label in labels if key(label) == key(typed)]
        if len(fits) == 1:
            return fits[0]
    raise ValueError(f"--positive names one of the classes {examples(labels)}, not {typed!r}.")


def _meaning(label: Any) -> str | float:
    text = folded(label)
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text
