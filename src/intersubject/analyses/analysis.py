"""The main job, and results that can be saved."""

from collections import Counter
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, Self

import pandas as pd

from intersubject.analyses import context
from intersubject.analyses.edges import edge_test
from intersubject.analyses.quality import subject_quality
from intersubject.inference.chord.options import ChordOptions
from intersubject.results.bundle import Results
from intersubject.results.edges import Edges
from intersubject.results.storage import Folder, read_results, write_results
from intersubject.results.summaries import summary_tables
from intersubject.study.gather import as_study
from intersubject.study.study import Dropped, Study


class Analysis(Results):
    """The results of an analysis.

    Attributes:
        edges: The main test.
        summary: Settings, inputs, rows kept, and what was dropped and why.
        tests: Further tests by name, such as `scene:kitchen`.
        tables: Tidy tables by name: `regions`, `subjects`, `scores`, `networks`, `spectrum`.
        arrays: Matrices by name: `isfc`, the plain correlations, and `strings`, the penalised fit.
    """

    @classmethod
    def from_test(
        cls,
        edges: Edges,
        study: Study,
        settings: dict[str, Any],
        *,
        analysis: str | None = None,
        dropped: tuple[Dropped, ...] = (),
        tests: dict[str, Edges] | None = None,
        tables: dict[str, pd.DataFrame] | None = None,
        arrays: dict[str, Any] | None = None,
    ) -> Self:
        """Collect a test of a study, with the settings that gave it, so that it can be saved."""
        reason = "a copy or combination of other regions, or nothing but drift"
        dropped += tuple(Dropped("region", n, reason) for n in edges.details.get("collinear", ()))
        summary = {
            "analysis": analysis or ("isc" if edges.regions_b is None else "isfc"),
            "version": version("intersubject"),
            "settings": {"method": edges.method, "fdr": edges.fdr, "fwer": edges.fwer} | settings,
            "subjects": list(study.subjects),
            "runs": dict(zip(study.run_names, map(int, study.run_lengths), strict=True)),
            "trimmed": list(map(int, study.run_starts)),
            "tr": study.tr,
            "inputs": [asdict(file) for file in study.inputs],
            "rows": edges.details.get("rows", {"recorded": int(sum(study.run_lengths))}),
            "dropped": [asdict(item) for item in (*study.dropped, *dropped)],
            "test": {key: value for key, value in edges.details.items() if key != "rows"},
            "n_tests": edges.statistics.n_tests,
            "n_significant": edges.n_significant,
        }
        if "kind" in edges.statistics.columns:
            kinds = Counter(edges.head(edges.n_significant)["kind"])
            summary["kinds"] = {kind: kinds[kind] for kind in context.KINDS}
        tables = tables or {}
        if "regions" not in tables:
            tables = summary_tables(edges, study.region_info) | tables
        return cls(edges, summary, tests or {}, tables, arrays or {})

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        """Write `edges.tsv`, `summary.json`, `report.html` and the rest to a folder.

        Args:
            folder: Created if needed. Other files in it are left alone.
            overwrite: Whether to replace results that it holds. A failure leaves those whole.
        """
        from intersubject.report.page import render_report

        write_results(self, folder, report=render_report(self), overwrite=overwrite)


def analyze(
    subjects: Any,
    *,
    method: str = "conditional",
    independent: bool = False,
    fdr: float = 0.05,
    fwer: float | None = None,
    chord: ChordOptions | None = None,
    **recordings: Any,
) -> Analysis:
    """Find and test the edges between subjects, and gather what is needed to judge them.

    Two subjects get the pair's test, as in `infer_edges`. More get the group's.

    Args:
        subjects: One time × region array, DataFrame or path a subject, or a `Study`.
        method: `"conditional"` or, for two subjects, `"untangle-and-chord"`.
        independent: Whether rows are independent samples, not a time series.
        fdr: The false discovery rate at which edges are significant.
        fwer: A family-wise error rate to use instead.
        chord: Settings for untangle and chord.
        **recordings: Options of `as_study`, such as `mask`, `trim`, `confounds`, `region_info`,
            and `match_regions=False` for two sides with different regions.

    Raises:
        InputError: If the recordings cannot be analysed together.
        NoValidTestError: If no test of them would hold its error rate.
    """
    study = as_study(subjects, **recordings)
    group = len(study.subjects) > 2
    test = edge_test(study, group, method, independent, fdr, fwer, chord)
    settings: dict[str, Any] = {"independent": independent}
    if method != "conditional":
        settings["chord"] = asdict(chord or ChordOptions())
    isc, arrays = context.plain_correlations(study, test.edges)
    tables = summary_tables(test.edges, study.region_info, isc)
    if not independent:
        tables["spectrum"] = pd.DataFrame(test.prepared.rows.spectrum)
        tables["subjects"] = subject_quality(study)
    if test.conditional is not None:
        settings["strings_alpha"], arrays["strings"] = context.strings_graph(test)
        if group:
            tables["scores"] = context.score_table(test)
    return Analysis.from_test(
        test.edges,
        study,
        settings,
        analysis="group" if group else "pair",
        tables=tables,
        arrays=arrays,
    )


def load(folder: Folder) -> Analysis:
    """Read the results that `Analysis.save` or a command wrote to a folder."""
    return Analysis(**vars(read_results(folder)))
