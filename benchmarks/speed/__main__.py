"""Time the chosen families of jobs beside their peers, and print a Markdown table."""

import argparse
import importlib
import pkgutil
from collections.abc import Iterator

from benchmarks import speed
from benchmarks.speed.harness import Row, hardware, table

SUPPORT = {"__main__", "harness", "peers", "problems", "suite"}


def main() -> None:
    families = sorted({module.name for module in pkgutil.iter_modules(speed.__path__)} - SUPPORT)
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(families)}")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that it runs")
    options = parser.parse_args()
    if unknown := sorted(set(options.jobs) - set(families)):
        parser.error(f"no job named {', '.join(unknown)}; choose from {', '.join(families)}")

    def rows() -> Iterator[Row]:
        for family in options.jobs or families:
            yield from importlib.import_module(f"benchmarks.speed.{family}").rows(options.quick)

    print(f"{hardware()}\n")
    for line in table(rows()):
        print(line, flush=True)


if __name__ == "__main__":
    main()
