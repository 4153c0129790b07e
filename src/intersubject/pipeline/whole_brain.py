"""The main analysis of more voxels or vertices than can be tested in pairs."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from intersubject.arrays import canonical_order
from intersubject.errors import InputError, NoValidTestError
from intersubject.geometry.meshes import KNOWN_MESHES
from intersubject.inference.voxelwise import isc_of_block, voxel_statistics
from intersubject.pipeline.analysis import Analysis, conclude
from intersubject.pipeline.design import design_of
from intersubject.pipeline.inputs import Inputs, Rates
from intersubject.pipeline.prepare import prepare
from intersubject.results.bundle import Question
from intersubject.results.edges import Edges
from intersubject.results.records.voxels import VoxelIsc, WholeBrain
from intersubject.study.clustering import automatic_resolution
from intersubject.study.coarsen import CoarseStudy, coarsen
from intersubject.study.quality import subject_quality
from intersubject.study.select import of_regions
from intersubject.study.study import Dropped, Study
from intersubject.study.voxels import Voxels
from intersubject.thresholds.maps import MOST_POINTS_TESTED
from intersubject.thresholds.resolution import FEWEST_CLUSTERS, MOST_CLUSTERS, ROWS_A_CLUSTER
from intersubject.wording import counted

_READING_OPTIONS = ("mask", "confounds", "tr", "region_info", "names")
_PROBED_PATCHES = 100
"""Patches that are whitened to count the independent rows."""
_log = logging.getLogger("intersubject")


def study_or_voxels(subjects: Any, inputs: Inputs) -> Study | Voxels:
    """Return what `read_voxels` gave as it is, and make a study of anything else."""
    if not isinstance(subjects, Voxels):
        return inputs.study(subjects)
    given = [name for name in _READING_OPTIONS if getattr(inputs, name) is not None]
    if given or inputs.trim:
        raise InputError(
            f"{(given or ['trim'])[0]} cannot be applied to what read_voxels has read; give the "
            "options of cleaning to read_voxels itself"
        )
    return subjects


def is_whole_brain(study: Study | Voxels, resolution: Any) -> bool:
    """Whether a study is of too many single voxels or vertices to test every pair of them."""
    if isinstance(study, Voxels):
        return True
    by_point = study.geometry is not None and study.geometry.pointwise
    many = len(study.regions[0]) > MOST_POINTS_TESTED and len(set(study.regions)) == 1
    return by_point and many and resolution != "regions"


def whole_brain(
    study: Study | Voxels, resolution: Any, rates: Rates, analyse: Callable[[Study], Analysis]
) -> Analysis:
    """Test ISC at each voxel, and `analyse` spatially connected clusters as the coarse level."""
    voxels = study if isinstance(study, Voxels) else Voxels.of(study)
    patches, coarse, reason = voxels.patches, None, None
    if isinstance(resolution, str) and resolution != "auto":
        raise InputError(f"a whole brain takes a number of clusters or 'auto', not {resolution!r}")
    if patches.geometry is None:
        reason = f"the vertices' neighbours are not known; use {KNOWN_MESHES}, or an atlas"
    else:
        try:
            _log.info("Finding clusters")
            clusters = _clusters(voxels, resolution)
            _log.info("Testing the edges between %d clusters", len(clusters.regions[0]))
            coarse = analyse(clusters)
            coarse.tables["members"] = clusters.members
        except NoValidTestError as error:
            reason = str(error)
    shared = canonical_order(patches.data), patches.run_lengths
    blocks = voxels.map_blocks(isc_of_block, "Testing the ISC map", *shared)
    record = VoxelIsc(method="time-shift", n_subjects=len(patches.subjects), point=point_of(voxels))
    statistics = voxel_statistics(blocks, one_sided=True)
    edges = Edges(statistics, voxels.regions, None, record, rates.fdr, rates.fwer)
    return conclude_voxels(voxels, edges, WholeBrain(without_clusters=reason), coarse)


def conclude_voxels(
    voxels: Voxels, edges: Edges, question: Question, coarse: Analysis | None = None
) -> Analysis:
    """Finish an analysis with one test a voxel. Subjects are checked on the patches."""
    study = voxels.description
    regions = pd.DataFrame({edges.record.effect.column: edges.effect}, index=list(voxels.regions))
    if study.region_info is not None:
        regions = regions.join(study.region_info)
    tables = {
        "regions": regions.rename_axis("region").reset_index(),
        "subjects": subject_quality(voxels.patches),
    }
    return conclude(study, edges, question, tables=tables, coarse=coarse)


def point_of(voxels: Voxels) -> str:
    """Return what one column of the recordings is called."""
    if voxels.geometry is None or not voxels.geometry.pointwise:
        return "region"
    return "voxel" if voxels.geometry.unit == "voxels" else "surface point"


def _clusters(voxels: Voxels, resolution: Any) -> CoarseStudy:
    """Cluster the patches, and describe the result in terms of voxels."""
    patches, geometry = voxels.patches, voxels.geometry
    clusters = coarsen(patches, _supported(patches) if resolution == "auto" else resolution)
    assert geometry is not None and clusters.geometry is not None
    names = pd.Series(clusters.regions[0])
    member = pd.Series(names[clusters.geometry.places(names)].to_numpy(), clusters.geometry.points)
    members = pd.DataFrame({"cluster": member.reindex(geometry.points).to_numpy()})
    members["region"] = pd.Index(geometry.names)[geometry.owners]
    islands, members = members["region"][members["cluster"].isna()], members.dropna()
    dropped = clusters.dropped
    if len(islands):
        reason = "on small islands of the mask, or absent in everyone, and so in no cluster"
        dropped += (Dropped("region", counted(len(islands), point_of(voxels)), reason),)
    step = (
        f"{len(members):,} {geometry.unit} were z-scored and averaged into "
        f"{len(patches.regions[0]):,} small patches, and those into {len(names)} spatially "
        "connected clusters by Ward's method on the mean correlation within subjects."
    )
    info = clusters.geometry.table().reindex(names).assign(size=members["cluster"].value_counts())
    return replace(
        clusters, members=members, region_info=info, dropped=dropped, steps=(*patches.steps, step)
    )


def _supported(patches: Study) -> int:
    """Return the number of clusters that the rows support."""
    names = patches.regions[0]
    sample = names[:: -(-len(names) // _PROBED_PATCHES)]
    probe = of_regions(patches, [sample] * len(patches.subjects), "")
    rows = prepare(probe, design_of(probe)).rows.dof
    most = max(min(rows // ROWS_A_CLUSTER, MOST_CLUSTERS), FEWEST_CLUSTERS)
    return automatic_resolution(patches, rows) or min(most, len(names))
