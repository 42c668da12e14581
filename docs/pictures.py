"""Draws the pictures in docs/images. Run `uv run python -m docs.pictures`; it needs Chromium."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import matplotlib.pyplot as plt
from distributed import Client
from PIL import Image
from sklearn.datasets import make_moons

import reduce_svm as rs
from reduce_svm.events import Event, SolveProgress, StageStarted, listening
from tests.browser import browser_page

IMAGES = Path(__file__).with_name("images")
X, Y = make_moons(20_000, noise=0.13, random_state=0)
FRAME = {"xlim": (-1.55, 2.45), "ylim": (-1.0, 1.5)}
SELECTORS = {
    "random": rs.RandomSelection(600),
    "meb": rs.MEBClustering(200),
    "hull": rs.ConvexConcaveHull(),
    "fisher": rs.FisherTreeFilter(),
    "tree": rs.TreeDirectedSampling(),
    "cascade": rs.CascadeSelection(),
}


class Photographed(Exception):
    """Ends a fit that has served its purpose."""


def save(name: str, png: bytes, method: Image.Quantize = Image.Quantize.MAXCOVERAGE) -> None:
    """With a palette, which makes the file a third of the size."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(128, method).save(IMAGES / f"{name}.png", optimize=True)


def save_figure(name: str, figure: Any) -> None:
    for ax in figure.axes:
        ax.set(xticks=[], yticks=[], xlabel="", ylabel="", **FRAME)
    figure.savefig(png := io.BytesIO(), dpi=120)
    save(name, png.getvalue())


def draw_selectors() -> None:
    for name, selector in SELECTORS.items():
        figure, ax = plt.subplots(figsize=(3.6, 2.5), layout="constrained")
        rs.plots.selection(selector, X, Y, ax=ax, legend=False)
        save_figure(f"selector-{name}", figure)


def draw_method() -> None:
    chosen = rs.Plan(rs.TwoStageSVC(C=10, gamma=1), X, Y).select(rs.MEBClustering(200))
    first = chosen.solve()
    near = first.recover(rs.ClusterRecovery())
    panels = {
        f"1. Select {len(chosen.compute()):,} of {len(Y):,} rows": chosen,
        "2. Solve a first SVM on them": first,
        f"3. Recover {len(near.compute()):,} nearby rows": near,
        "4. Solve again, and prove": near.solve().prove(),
    }
    figure, axes = plt.subplots(1, 4, figsize=(10.5, 2.3), layout="constrained")
    plt.setp(axes, **FRAME)  # first, so that the boundaries reach the edges
    for ax, (title, plan) in zip(axes, panels.items(), strict=True):
        rs.plots.step(plan, ax=ax, legend=False).set_title(title)
    save_figure("method", figure)


def draw_dashboard() -> None:
    """The page in the middle of stage 2, after a fit that was refused and a search."""
    cluster = Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster as client, browser_page(viewport={"width": 1100, "height": 780}) as page:
        events: list[Event] = []

        def photograph(event: Event) -> None:
            events.append(event)
            if event == StageStarted("stage 2"):
                events[:] = [event]
            solving = events[0] == StageStarted("stage 2") and isinstance(event, SolveProgress)
            if solving and len(events) > 10 and event.gap < 0.1:
                page.goto(urljoin(client.dashboard_link, "fits"))
                page.wait_for_selector("svg")
                save("dashboard", page.screenshot(), Image.Quantize.FASTOCTREE)
                raise Photographed

        data = rs.synthetic.overlap(200_000)
        with suppress(MemoryError):
            rs.TwoStageSVC(memory_limit="1MB").fit(data)
        rs.PathSearchCV(rs.TwoStageSVC(), cv=3, refit=False).fit(rs.synthetic.overlap(4_000))
        with listening(photograph), suppress(Photographed):
            rs.TwoStageSVC(C=1, gamma=0.115, finish="exact").fit(data)
            raise RuntimeError("The fit ended before its picture was taken.")


if __name__ == "__main__":
    plt.rcParams["axes.titlesize"] = 10
    draw_selectors()
    draw_method()
    draw_dashboard()
