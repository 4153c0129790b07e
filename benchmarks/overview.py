"""Draw the figure at the top of the README: `python -m benchmarks.overview`."""

from pathlib import Path

from matplotlib.figure import Figure

import intersubject as isa
from benchmarks.calibration.recordings import folder

if __name__ == "__main__":
    analysis = isa.analyze(sorted(folder().glob("studyforrest/*.csv.gz")))
    figure = Figure(figsize=(10, 4.3), layout="constrained")
    left, right = figure.subplots(1, 2)
    isa.plotting.plot_isfc(analysis, ax=left).set_title("Plain correlation between people")
    isa.plotting.plot_edges(analysis.coupling, ax=right).set_title("Couplings that remain")
    figure.savefig(Path(__file__).parents[1] / "docs" / "figures" / "overview.png", dpi=90)
