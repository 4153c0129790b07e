"""Declare a set of options once, as a dataclass, and use it in several commands."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_option_sets(command: Callable[..., None]) -> Callable[..., None]:
    """Let Typer see a dataclass's fields in place of each parameter that has its type."""
    declared = inspect.signature(command, eval_str=True).parameters
    sets: dict[str, Any] = {
        name: one.annotation for name, one in declared.items() if is_dataclass(one.annotation)
    }
    members = {name: inspect.signature(kind).parameters for name, kind in sets.items()}
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, one in declared.items()
        for parameter in (members[name].values() if name in sets else [one])
    ]

    @wraps(command)
    def spliced(**arguments: Any) -> None:
        for name, kind in sets.items():
            arguments[name] = kind(**{member: arguments.pop(member) for member in members[name]})
        command(**arguments)

    spliced.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spliced.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spliced
