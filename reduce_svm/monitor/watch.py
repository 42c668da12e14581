"""Which displays follow a fit."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dask import is_dask_collection

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.events import following, is_muted
from reduce_svm.execution.engine import active_client
from reduce_svm.monitor.card import Card
from reduce_svm.pipeline.report import Report

_REDRAW_SECONDS = 0.4


@contextmanager
def watched(estimator: object, verbose: bool, data: Any) -> Iterator[Callable[[Report], None]]:
    """Show the fit inside the block, which hands its report, if any, to the function yielded.

    `data` is its `Dataset`, or the rows as the user gave them.
    """
    client = active_client()
    if is_muted() or (client is None and not verbose):
        yield lambda _: None
        return
    # Imported here, since a quiet local fit needs neither rich nor distributed.
    from rich.console import Console

    from reduce_svm.monitor.terminal import show_progress
    from reduce_svm.runtime.compiling import announcing_compilation

    card = Card(repr(estimator), _describe(data))
    with ExitStack() as displays:
        if client is not None:
            from reduce_svm.monitor.dashboard import add_page, poster

            if add_page(client):
                displays.enter_context(_redrawing(poster(client, card)))
            elif not verbose:
                yield lambda _: None
                return
        if verbose and Console().is_jupyter:
            displays.enter_context(_redrawing(_notebook_output(card)))
        elif verbose:
            displays.enter_context(show_progress())
        try:
            with following(card.update), announcing_compilation():
                yield card.conclude
        except BaseException as error:
            card.abandon(error)
            raise
        if card.ending is None:
            card.conclude()


def _describe(data: Any) -> str:
    """Its name, and its size as far as that is known."""
    name, lazy, shape = "", is_dask_collection(data), getattr(data, "shape", ())
    if isinstance(data, Dataset):
        name, lazy, shape = data.name, bool(data.graph), (data.n_rows, data.n_features)
    name = name or ("a Dask collection" if lazy else "rows in memory")
    sizes = zip(shape, ("rows", "features"), strict=False)
    known = ", ".join(f"{n:,} {unit}" for n, unit in sizes if isinstance(n, int))
    return f"{name} ({known})" if known else name


def _notebook_output(card: Card) -> Callable[[], None]:
    from IPython.display import HTML, display

    output = display(HTML(card.html()), display_id=True)
    return lambda: output.update(HTML(card.html()))


@contextmanager
def _redrawing(draw: Callable[[], None]) -> Iterator[None]:
    """Draw on a thread of its own, so that clocks run and the fit never waits; last, once more."""
    ended = threading.Event()

    def redraw() -> None:
        draw()
        while not ended.wait(_REDRAW_SECONDS):
            draw()

    thread = threading.Thread(target=redraw, name="reduce-svm-display", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        draw()
