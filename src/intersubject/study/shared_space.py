"""A shared response model of a study, for the whole of its voxels or within each parcel."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from intersubject.arrays import Flags, Floats, Indices, canonical_order
from intersubject.errors import InputError
from intersubject.parallel import parallel_map, single_blas_thread
from intersubject.solver.shared_response import SharedFit, fit_shared_response
from intersubject.study.parcels import Columns
from intersubject.study.scores import zscores
from intersubject.study.study import Study
from intersubject.thresholds.maps import POOLING, ROWS_A_COMPONENT

_ORDERING_VOXELS = 2000


@dataclass(frozen=True, eq=False)
class SharedSpace:
    """Each parcel's voxels and fitted model, by the parcel's name."""

    columns: dict[str, Columns]
    fits: dict[str, SharedFit]

    @property
    def names(self) -> list[str]:
        """The names of the components, parcel by parcel."""
        return [
            f"{parcel} component {number + 1}".strip()
            for parcel, fit in self.fits.items()
            for number in range(fit.response.shape[1])
        ]

    @property
    def parcels(self) -> list[str]:
        """The parcel of each component."""
        return [parcel for parcel, fit in self.fits.items() for _ in fit.response.T]

    def weights(self, maps: list[Floats], n_voxels: int) -> Floats:
        """Lay each parcel's component × voxel maps side by side, with zeros where there is none."""
        weights = np.zeros((max(map(len, maps)), n_voxels), np.float32)
        for columns, own in zip(self.columns.values(), maps, strict=True):
            weights[: len(own), columns] = own
        return weights

    def fitted_weights(self, subject: int, n_voxels: int) -> Floats:
        """Return the weights of one of the subjects that were fitted."""
        return self.weights([fit.maps[subject] for fit in self.fits.values()], n_voxels)

    def new_weights(self, series: Floats, run_lengths: tuple[int, ...]) -> Floats:
        """Return the weights of a new subject, from their recording of the fitted stimulus."""
        scores = standardised(series, run_lengths)[0]
        maps = [fit.maps_of(scores[:, self.columns[name]]) for name, fit in self.fits.items()]
        return self.weights(maps, series.shape[1])

    def project(self, series: Floats, run_lengths: tuple[int, ...], weights: Floats) -> Floats:
        """Turn time × voxel into time × component. Censored rows stay NaN."""
        scores, present = standardised(series, run_lengths)
        components = np.hstack(
            [scores[:, columns] @ maps.T for columns, maps in self.split(weights)]
        )
        components[~present] = np.nan
        return components

    def split(self, weights: Floats) -> list[tuple[Columns, Floats]]:
        """Undo `weights`: return each parcel's voxels and maps."""
        return [
            (columns, weights[: self.fits[name].response.shape[1], columns])
            for name, columns in self.columns.items()
        ]


def fit_shared_space(study: Study, n_components: int, columns: dict[str, Columns]) -> SharedSpace:
    """Fit `n_components` in each parcel, or as many as it has voxels."""
    if not isinstance(n_components, Integral) or n_components < 1:
        raise InputError(f"n_components must be a whole number from 1, not {n_components!r}")
    order = canonical_order([series[:, :_ORDERING_VOXELS] for series in study.data])
    standard = parallel_map(standardised, [study.data[i] for i in order], study.run_lengths)
    scores, present = [values for values, _ in standard], np.array([rows for _, rows in standard])
    if (n_rows := int(present.sum(axis=1).min())) < ROWS_A_COMPONENT * n_components:
        raise InputError(
            f"{n_rows} time points are too few to fit {n_components} components; ask for at most "
            f"{n_rows // ROWS_A_COMPONENT}"
        )
    pooling = POOLING if all(names == study.regions[0] for names in study.regions) else 0.0
    shared = scores, present, n_components, pooling, np.argsort(order)
    # Between the maps over subjects, idle BLAS threads would spin and take a core from the next.
    with single_blas_thread:
        fits = parallel_map(_fit_parcel, columns.values(), *shared)
    return SharedSpace(columns, dict(zip(columns, fits, strict=True)))


def standardised(series: Floats, run_lengths: tuple[int, ...]) -> tuple[Floats, Flags]:
    """Return z-scores with zeros for what is missing, and the rows that are not censored."""
    if len(run_lengths) == 1 and series.dtype == np.float32 and _is_standard(series):
        return series, np.ones(len(series), bool)
    scores = zscores(series, run_lengths)
    return scores.values, scores.rows


def _is_standard(series: Floats) -> bool:
    """Voxels that are z-scored already need no copy, which would double the memory."""
    n_rows = len(series)
    return bool(
        np.abs(np.ones(n_rows, np.float32) @ series).max() < 1e-5 * n_rows
        and np.abs(np.einsum("tv,tv->v", series, series) - n_rows).max() < 1e-4 * n_rows
    )


def _fit_parcel(
    columns: Columns,
    scores: list[Floats],
    present: Flags,
    n_components: int,
    pooling: float,
    original_order: Indices,
) -> SharedFit:
    subjects = [values[:, columns] for values in scores]
    n_components = min(n_components, *(values.shape[1] for values in subjects))
    fit = fit_shared_response(subjects, present, n_components, pooling)
    return SharedFit([fit.maps[i] for i in original_order], fit.response, fit.prior, fit.n_rounds)
