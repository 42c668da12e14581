"""Which displays follow a fit."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.events import listening
from reduce_svm.execution.engine import active_client
from reduce_svm.monitor.board import Board, redrawing
from reduce_svm.pipeline.report import Report


@contextmanager
def watched(estimator: object, verbose: bool, data: Dataset) -> Iterator[Callable[[Report], None]]:
    """Show the fit inside the block, which hands its report to the function that this gives."""
    client = active_client()
    if client is None and not verbose:
        yield lambda _: None
        return
    # Imported here, since a quiet local fit needs neither rich nor distributed.
    from rich.console import Console

    from reduce_svm.monitor.terminal import show_progress

    board = Board(repr(estimator))
    with ExitStack() as displays, listening(board.update):
        if client is not None:
            from reduce_svm.monitor.dashboard import poster

            displays.enter_context(redrawing(poster(client, board)))
        if verbose and Console().is_jupyter:
            displays.enter_context(redrawing(_notebook_output(board)))
        elif verbose:
            displays.enter_context(show_progress())
        try:
            yield board.conclude
        except BaseException as error:
            board.abandon(error)
            raise


def _notebook_output(board: Board) -> Callable[[], None]:
    from IPython.display import HTML, display

    output = display(HTML(board.html()), display_id=True)
    return lambda: output.update(HTML(board.html()))
