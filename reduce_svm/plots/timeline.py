"""Rows and time by stage."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from reduce_svm.pipeline.report import Report
from reduce_svm.plots.style import BLUE, GREY, ORANGE, literal, unwrapped


def stages(model: Any, *, axes: Any = None) -> Any:
    """Two bar charts, of each stage's rows and of its seconds, from a model or its `report_`."""
    report = model if isinstance(model, Report) else unwrapped(model)[1].report_
    done, places = report.stages, np.arange(len(report.stages))
    if axes is None:
        size = (9, 1.3 + 0.42 * len(done))
        axes = plt.subplots(1, 2, figsize=size, width_ratios=(3, 2), layout="constrained")[1]
    rows, seconds = axes

    # A pass hands on rows, and a solve support vectors; both are what the stage kept.
    kept = [stage.n_support if stage.rows_out is None else stage.rows_out for stage in done]
    for shift, counts, colour, name in (
        (-0.2, [stage.rows_in for stage in done], GREY, "in"),
        (0.2, kept, BLUE, "out, or support vectors"),
    ):
        bars = rows.barh(places + shift, [n or 1 for n in counts], 0.4, color=colour, label=name)
        rows.bar_label(bars, ["" if n is None else f"{n:,}" for n in counts], padding=3, size=8)
    rows.set(xscale="log", xlabel="rows", xlim=(1, 8 * report.n_rows))
    rows.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    rows.set_yticks(places, [literal(stage.name) for stage in done])

    bars = seconds.barh(places, [stage.seconds for stage in done], 0.6, color=ORANGE)
    seconds.bar_label(bars, fmt="%.2f", padding=3, size=8)
    seconds.set(xlabel="seconds", yticks=[], xmargin=0.15)
    seconds.locator_params("x", nbins=5)
    for ax in axes:
        ax.set_ylim(len(done) - 0.4, -0.6)
        ax.spines[["top", "right"]].set_visible(False)
    return axes
