"""Checks of an estimator's arguments."""

from collections.abc import Sequence
from typing import Any

from hiergraph.core.frames import examples


def check_choice(value: Any, name: str, allowed: Sequence[str]) -> None:
    """Raise an error unless ``value`` is among ``allowed``."""
    if value not in allowed:
        raise ValueError(f"{name} must be one of {examples(allowed, 9)}, not {value!r}.")
