"""A methods paragraph that says what this analysis did, and nothing that it did not."""

from collections.abc import Iterator
from typing import Any

from intersubject.plotting.view import is_conditional, is_contrast
from intersubject.report.findings import compared, n_subjects, row_counts, settings
from intersubject.results.bundle import Results
from intersubject.results.display import error_rate
from intersubject.results.edges import Edges
from intersubject.wording import counted

_MA, _HASSON, _SIMONY = "Ma, Lu and Liu, 2021", "Hasson et al., 2004", "Simony et al., 2016"
_FDR, _HOLM, _SIDAK = "Benjamini and Hochberg, 1995", "Holm, 1979", "Šidák, 1967"
_REFERENCES = {
    _FDR: (
        "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and "
        "powerful approach to multiple testing. Journal of the Royal Statistical Society B "
        "57(1), 289–300."
    ),
    _HASSON: (
        "Hasson U, Nir Y, Levy I, Fuhrmann G, Malach R (2004). Intersubject synchronization of "
        "cortical activity during natural vision. Science 303, 1634–1640."
    ),
    _HOLM: (
        "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian "
        "Journal of Statistics 6(2), 65–70."
    ),
    _MA: (
        "Ma C, Lu J, Liu H (2021). Journal of the American Statistical Association 116(534). "
        "Preprint: Inter-subject analysis: inferring sparse interactions with dense intra-graphs, "
        "arXiv:1709.07036."
    ),
    _SIDAK: (
        "Šidák Z (1967). Rectangular confidence regions for the means of multivariate normal "
        "distributions. Journal of the American Statistical Association 62(318), 626–633."
    ),
    _SIMONY: (
        "Simony E, Honey CJ, Chen J, Lositsky O, Yeshurun Y, Wiesel A, Hasson U (2016). Dynamic "
        "reconfiguration of the default mode network during narrative comprehension. Nature "
        "Communications 7, 12141."
    ),
}
_NULLS = {
    "time-shift": "circular shifts of each subject's time series",
    "phase": "phase randomisation of each subject's time series",
    "bootstrap": "a bootstrap over subjects",
    "sign-flip": "random sign flips of subjects",
    "permutation": "permutations of subjects between the groups",
}


def describe_methods(results: Results) -> tuple[str, list[str]]:
    """Return the paragraph, and the works that it cites."""
    parts = (_data(results), _rows(results), _test(results), _design(results), _errors(results))
    text = " ".join(sentence for part in parts for sentence in part)
    return text, [entry for citation, entry in _REFERENCES.items() if citation in text]


def _data(results: Results) -> Iterator[str]:
    summary, subjects = results.summary, n_subjects(results)
    sizes = []
    if recorded := row_counts(results).get("recorded"):
        runs = len(summary.get("runs") or ())
        sizes.append(counted(recorded, "row") + f" in {runs} runs" * (runs > 1))
    if summary.get("tr"):
        sizes.append(f"TR {summary['tr']:g} s")
    yield (
        f"Data{f' from {subjects} subjects' if subjects else ''}"
        f"{' (' + '; '.join(sizes) + ')' if sizes else ''} were analysed with "
        + f"intersubject {summary.get('version') or ''}".strip()
        + "."
    )


def _rows(results: Results) -> Iterator[str]:
    rows = row_counts(results)
    if settings(results).get("independent"):
        yield "Rows were treated as independent samples."
        return
    if trimmed := sum(results.summary.get("trimmed") or ()):
        yield f"Runs were trimmed at their start ({counted(trimmed, 'row')} over all runs)."
    if rows.get("startup"):
        yield f"Scanner start-up was cut ({counted(rows['startup'], 'volume')} over all runs)."
    if rows.get("spikes"):
        yield f"Spikes were censored ({counted(rows['spikes'], 'time point')} over all subjects)."
    if not rows.get("kept") or not is_conditional(results.edges):
        return
    if rows.get("spikes") or rows.get("censored"):
        yield "Censored time points were filled in from the same subject's own data."
    spectrum = results.tables.get("spectrum")
    emptied = spectrum is None or not spectrum["kept"][spectrum["frequency"] > 0].all()
    yield (
        "To remove autocorrelation, each run was whitened in the cosine domain with one spectrum "
        f"for all regions{', and any frequencies emptied by filtering were dropped' * emptied}, "
        f"which left {rows['kept']:,.0f} independent rows."
    )
    yield "Slow drift was projected out, and unusually loud rows were damped."
    if results.edges.details.get("band_weighted"):
        yield "Frequencies were weighted by the signal that subjects shared in them."


def _test(results: Results) -> Iterator[str]:
    edges, chosen = results.edges, settings(results)
    if edges.method == "untangle-and-chord":
        yield (
            "Each entry of the inter-subject precision matrix was tested by untangle and chord "
            f"({_MA}), which removes the bias of the sparse STRINGS estimate on a split sample."
        )
        if options := edges.details.get("options"):
            yield f"Its options were {', '.join(f'{k} = {v}' for k, v in options.items())}."
    elif is_conditional(edges):
        yield from _conditional(edges, chosen)
    else:
        yield from _marginal(edges, chosen)


def _marginal(edges: Edges, chosen: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Inter-subject correlation ({_HASSON}) was computed for each region."
        if edges.regions_b is None
        else f"Inter-subject functional correlation ({_SIMONY}) was computed for each edge."
    )
    if "pairwise" in chosen:
        between = "pairs of subjects" if chosen["pairwise"] else "each subject and the others' mean"
        average = "median" if chosen.get("summary") == "median" else "mean, in Fisher's z,"
        yield f"The value reported is the {average} of correlations between {between}."
    if edges.method in _NULLS and "n_resamples" in chosen:
        sides = "two-sided" if chosen.get("alternative") == "two-sided" else "one-sided"
        yield (
            f"The mean pairwise correlation was tested, {sides}, by {_NULLS[edges.method]} "
            f"({chosen['n_resamples']:,} resamples), with p-values from a smooth approximation to "
            "the resampling distribution."
        )
    if chosen.get("window"):
        yield f"It was also computed in windows of {chosen['window']} rows, {chosen['step']} apart."


def _design(results: Results) -> Iterator[str]:
    edges, chosen = results.edges, settings(results)
    if "delay" in chosen:
        yield f"Rows were assigned to events by {chosen['column']}, {chosen['delay']:g} s later."
    if is_contrast(edges):
        yield "The effect tested was {} less {}.".format(*compared(results))
    if "evaluated_at" in chosen:
        yield (
            f"Both groups' edges were evaluated at a size of {chosen['evaluated_at']} people, and "
            f"the difference compared with {chosen['n_permutations']:,} random divisions of them."
        )
    if "scenes" in results.tables:
        yield "Each scene's rows were also tested alone, with one error rate over all scenes."
    if chosen.get("n_dyads", 1) > 1:
        yield f"The {chosen['n_dyads']} dyads were whitened one by one and their rows pooled."
    if chosen.get("population"):
        yield "Standard errors came from a jackknife over dyads."
    if chosen.get("lag"):
        yield f"The second role was taken to follow the first by {chosen['lag']} rows."
    if lags := chosen.get("lags"):
        yield (
            f"Each edge was taken at the strongest of {len(lags)} lags from {min(lags)} to "
            f"{max(lags)} rows, and its p-value adjusted for the search ({_SIDAK})."
        )


def _conditional(edges: Edges, chosen: dict[str, Any]) -> Iterator[str]:
    conditioning = edges.details.get("conditioning") or {}
    yield f"Edges were defined as non-zero entries of the inter-subject precision matrix ({_MA})."
    if conditioning.get("mode") == "full":
        yield "Each was tested as a partial correlation given all other regions."
    elif conditioning:
        active, components = conditioning.get("regions"), conditioning.get("components")
        yield (
            "The sparse STRINGS estimator, with stepwise refinement, selected "
            f"{counted(active, 'active region') if active else 'no active regions'}. Each edge was "
            f"tested as a partial correlation given {'those and ' * bool(active)}"
            f"{components or 'no'} leading principal components of subjects' remaining regions."
        )
    if edges.symmetric and edges.method != "permutation-contrast":
        yield (
            "The precision of the mean subject was compared with that of means in which half of "
            "the subjects' signs were flipped, which cancels what subjects share."
        )
    if conditioning and not (chosen.get("independent") or chosen.get("population")):
        yield "Variances were corrected for the overlap of the two regions' residual spectra."
    if (widening := edges.details.get("widening") or 1) > 1.005 and not chosen.get("population"):
        yield f"Standard errors were widened by {widening:.2f} for dependence left unexplained."


def _errors(results: Results) -> Iterator[str]:
    edges = results.edges
    procedure = _FDR
    if edges.fwer is not None:
        procedure = "maximum statistic" if "pvalue_fwer" in edges.statistics.columns else _HOLM
    tests = counted(edges.statistics.n_tests, "test")
    yield f"Significance was set at {error_rate(edges)} over {tests} ({procedure})."
    if "networks" in results.tables:
        yield "Counts of edges between networks were tested by permuting regions' network labels."
