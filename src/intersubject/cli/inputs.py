"""The input options that every command shares."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from intersubject.recordings.study import Study


def _option(panel: str, text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


_FILES = "Reading files"
_CLEANING = "Cleaning"


@dataclass(frozen=True)
class Inputs:
    """What to read, and how. Each field is an argument or option of the command."""

    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...",
            help="Files (one a subject, or BIDS-named runs), or a derivatives folder.",
            show_default=False,
        ),
    ]
    different_regions: Annotated[
        bool,
        _option(_FILES, "Let each of two sides keep its own regions.", "--different-regions"),
    ] = False
    tr: Annotated[float | None, _option(_FILES, "Seconds between rows.", metavar="SECONDS")] = None
    trim: Annotated[int, _option(_CLEANING, "Drop each run's first N rows.", metavar="N")] = 0

    def read(self, progress: Callable[[int, int], None] | None = None) -> "Study":
        """Read the study, calling `progress(files_done, files_in_all)` on the way."""
        from intersubject.recordings.read import read_study

        options = dict(vars(self))
        match_regions = not options.pop("different_regions")
        return read_study(**options, match_regions=match_regions, progress=progress)


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Let Typer see the fields of `Inputs` in place of a command's first parameter."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    shared = [
        inspect.Parameter(
            field.name,
            keyword,
            annotation=field.type,
            default=inspect.Parameter.empty if field.default is MISSING else field.default,
        )
        for field in fields(Inputs)
    ]
    _, *own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [*shared, *(parameter.replace(kind=keyword) for parameter in own)]

    @wraps(command)
    def spliced(**arguments: Any) -> None:
        inputs = Inputs(**{parameter.name: arguments.pop(parameter.name) for parameter in shared})
        command(inputs, **arguments)

    spliced.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spliced.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spliced
