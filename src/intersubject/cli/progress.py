"""Say what a command is doing: on one changing line in a terminal, and in plain lines in a log."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Show = Callable[[str], None]

QUIET_SECONDS = 3.0
"""A log stays empty for this long, so that a refusal of the input is its only line."""
REMINDER_SECONDS = 10.0
_TICK_SECONDS = 2.0


@contextmanager
def progress() -> Iterator[Show]:
    """Yield a function that shows the current step. Steps that the library logs show too."""
    display: AbstractContextManager[Show] = _spinner() if sys.stderr.isatty() else _plain_lines()
    with display as show, _logged_steps(show), _compilation_note(show):
        yield show


@contextmanager
def _spinner() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as spinner:
        task = spinner.add_task("Starting")
        yield lambda text: spinner.update(task, description=text)


class _Log:
    """The steps of a command, each with the time at which it began."""

    def __init__(self) -> None:
        self._start = self._printed = time.monotonic()
        self._lock = threading.Lock()
        self._step = "Starting"
        self._waiting: dict[str, str] = {}

    def show(self, text: str) -> None:
        with self._lock:
            self._step = text
            # Of steps that differ only in a count, the latest stands for those not yet printed.
            self._waiting["".join(c for c in text if not c.isdigit())] = self._stamped(text)

    def flush(self) -> None:
        with self._lock:
            lines, self._waiting = list(self._waiting.values()), {}
            if not lines and time.monotonic() - self._printed > REMINDER_SECONDS:
                lines = [self._stamped(f"{self._step} (still running)")]
            if lines:
                self._printed = time.monotonic()
                print(*lines, sep="\n", file=sys.stderr, flush=True)

    def _stamped(self, text: str) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        return f"[{minutes}:{seconds:02}] {text}"


@contextmanager
def _plain_lines() -> Iterator[Show]:
    log, done = _Log(), threading.Event()

    def keep_printing() -> None:
        done.wait(QUIET_SECONDS)
        while not done.wait(_TICK_SECONDS):
            log.flush()

    printer = threading.Thread(target=keep_printing, daemon=True)
    printer.start()
    try:
        yield log.show
    finally:
        done.set()
        printer.join()
    log.flush()


@contextmanager
def _logged_steps(show: Show) -> Iterator[None]:
    class Steps(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show(record.getMessage())

    logger, handler = logging.getLogger("intersubject"), Steps()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _compilation_note(show: Show) -> AbstractContextManager[None]:
    from numba.core import event

    class Note(event.Listener):
        said = False

        def on_start(self, _: event.Event) -> None:
            if not self.said:
                self.said = True
                show("Compiling the inner loops. This takes a few seconds, on first use only.")

        def on_end(self, _: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", Note())
