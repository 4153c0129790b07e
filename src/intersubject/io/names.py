"""How names are ordered, and when two of them mean the same person."""

import re

# What subjects are called when their source only puts them in order.
UNNAMED = re.compile(r"subject (\d+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts "run-2" before "run-10"."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def person(name: str) -> str:
    """One spelling of a subject's name: spreadsheets drop the zeros of 01, and people `sub-`."""
    return name.lower().removeprefix("sub-").lstrip("0")
