"""Options and steps that the analysing commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from intersubject.cli.inputs import Inputs

if TYPE_CHECKING:
    from intersubject.pipeline.analysis import Analysis
    from intersubject.study.study import Study

Out = Annotated[
    Path, typer.Option("--out", "-o", help="The folder for the results.", metavar="DIR")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results already in DIR.")]


class Running:
    """One command's run, with a line on screen that says what it is doing."""

    def __init__(self, show: Callable[[str], None], out: Path, overwrite: bool) -> None:
        self.show, self._out, self._overwrite = show, out, overwrite
        self.saved: Analysis | None = None

    def read(self, inputs: Inputs) -> "Study":
        """Read the inputs."""
        self.show("Reading")
        return inputs.read(lambda done, total: self.show(f"Reading file {done} of {total}"))

    def save(self, analysis: "Analysis") -> None:
        """Save the results, which are summed up when the job ends."""
        self.show("Writing the report")
        analysis.save(self._out, overwrite=self._overwrite)
        self.saved = analysis


@dataclass(frozen=True)
class Job:
    """The options of every command that analyses."""

    out: Out
    fdr: Annotated[float, typer.Option(help="The false discovery rate.", metavar="RATE")] = 0.05
    fwer: Annotated[
        float | None,
        typer.Option(help="Control the family-wise error rate instead.", metavar="RATE"),
    ] = None
    overwrite: Overwrite = False
    jobs: Annotated[int | None, typer.Option(help="Cores to use. Default: all.", metavar="N")] = (
        None
    )
    scheduler: Annotated[
        str | None, typer.Option(help="Run on the Dask cluster at this address.", metavar="ADDRESS")
    ] = None

    @property
    def rates(self) -> dict[str, Any]:
        """The error rates, as arguments of an analysis."""
        return {"fdr": self.fdr, "fwer": self.fwer}

    @contextmanager
    def start(self) -> Iterator[Running]:
        """Refuse a taken folder before any work, show progress, and end with a short summary."""
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        from intersubject.cli.summary import summary_lines
        from intersubject.parallel import workers
        from intersubject.results.storage import check_destination

        out, overwrite = self.out, self.overwrite
        check_destination(out, overwrite)
        console = Console(stderr=True)
        columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        progress = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        )
        with progress, workers(self.jobs, self.scheduler), _compilation_note(console.print):
            task = progress.add_task("Starting")
            running = Running(lambda text: progress.update(task, description=text), out, overwrite)
            yield running
        if running.saved is not None:
            typer.echo("\n".join([*summary_lines(running.saved), f"Open {out / 'report.html'}"]))


@contextmanager
def _compilation_note(say: Callable[[str], None]) -> Iterator[None]:
    from numba.core import event

    class Note(event.Listener):
        said = False

        def on_start(self, _: event.Event) -> None:
            if not self.said:
                self.said = True
                say("Compiling the inner loops. This takes a few seconds, on first use only.")

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Note()):
        yield
