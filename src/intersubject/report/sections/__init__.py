"""What particular analyses add to the page.

Each module here has a function `sections(results)`. It yields a `Section` for each addition, and
nothing for results whose question or record is not its own.
"""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from intersubject.report.blocks import Section
from intersubject.results.bundle import Results


def added_sections(results: Results) -> Iterator[Section]:
    """Yield what every module adds to the page of `results`."""
    for module in iter_modules(__path__):
        yield from import_module(f"{__name__}.{module.name}").sections(results)
