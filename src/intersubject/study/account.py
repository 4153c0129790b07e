"""Entries for what cleaning left out of subjects' runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from intersubject.io.ledger import Dropped
from intersubject.io.names import natural_key
from intersubject.io.recording import Recording
from intersubject.study.clean import Losses
from intersubject.study.regions import Names
from intersubject.wording import first_few

_Cleaned = Mapping[str, Sequence[Losses]]


def passed_over_by_readers(runs: Sequence[Recording]) -> list[Dropped]:
    """The columns that are no regions, and the lines and sheets that are no data."""
    columns = sorted({pair for run in runs for pair in run.ignored})
    others = dict.fromkeys(item for run in runs for item in run.dropped)
    return [*(Dropped("column", *pair) for pair in columns), *others]


def unusable_regions(
    cleaned: _Cleaned, regions: Sequence[Names], run_names: Names
) -> list[Dropped]:
    """One entry a region, which says in whom it is unusable and why."""
    where: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (subject, parts), names in zip(cleaned.items(), regions, strict=True):
        runs = defaultdict(list)
        for run, part in zip(run_names, parts, strict=True):
            for column, reason in part.regions.items():
                runs[names[column], reason].append(run)
        for (region, reason), affected in runs.items():
            partly = "" if len(affected) == len(parts) else f" (in {first_few(affected, 4)})"
            where[region][reason].append(subject + partly)
    dropped = []
    for region in sorted(where, key=natural_key):
        reasons = (
            f"{why} in {first_few(sorted(who))}" for why, who in sorted(where[region].items())
        )
        dropped.append(Dropped("region", region, "; ".join(reasons)))
    return dropped


def censored_rows(cleaned: _Cleaned, total: int, trim: int) -> list[Dropped]:
    """One entry for each subject who has censored rows."""
    dropped = []
    if trim:
        dropped.append(Dropped("rows", "all subjects", f"the first {trim} of each run are trimmed"))
    for subject, parts in sorted(cleaned.items()):
        causes = {
            "some cells are missing": sum(part.gappy for part in parts),
            "they are all zeros or repeat the row before": sum(part.frozen for part in parts),
        }
        why = "".join(f", {n} of them because {cause}" for cause, n in causes.items() if n)
        if censored := sum(part.censored for part in parts):
            dropped.append(Dropped("rows", subject, f"{censored} of {total} are censored{why}"))
    return dropped
