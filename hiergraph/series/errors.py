"""Errors whose remedy is written one way in Python and another on the command line."""

from collections.abc import Callable
from string.templatelib import Interpolation, convert
from typing import Any, NamedTuple


class Argument(NamedTuple):
    """An argument that a message mentions. The value ``...`` stands for any."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is ... else f"{self.name}={self.value!r}"


class ArgumentError(ValueError):
    """Its message is a template string, in which each `Argument` can be written as an option."""

    def message(self, write: Callable[[Argument], str] = str) -> str:
        def text(part: Interpolation[Any]) -> str:
            if isinstance(part.value, Argument):
                return write(part.value)
            return format(convert(part.value, part.conversion), part.format_spec)

        return "".join(part if isinstance(part, str) else text(part) for part in self.args[0])

    def __str__(self) -> str:
        return self.message()


class UnreadableTimes(ValueError):
    """Times that need converting: from a format (``form``, if known), or from mixed ``zones``."""

    def __init__(self, fault: str, form: str | None = None, zones: bool = False) -> None:
        super().__init__(fault, form, zones)
        self.fault, self.form, self.zones = fault, form, zones

    def __str__(self) -> str:
        if self.form and "%V" in self.form:
            return f"{self.fault} Write them as text, such as 2024-W05."
        form = repr(self.form) if self.form else "..."
        ending = "utc=True).dt.tz_convert(zone)" if self.zones else f"format={form})"
        return f"{self.fault} Convert it first: pandas.to_datetime(column, {ending}."
