"""Predictions, streamed to a file in the order of the rows."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from reduce_svm.archive import FilePath, replacing
from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.inputs import is_lazy
from reduce_svm.dataset.sources import refuse_overwriting
from reduce_svm.estimators.base import BlockFunction
from reduce_svm.estimators.parameters import check_jobs
from reduce_svm.estimators.probabilities import Calibrated
from reduce_svm.events import start_stage
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import stream
from reduce_svm.persistence.scaling import inputs_of, model_input
from reduce_svm.persistence.tables import write_csv, writer_for

# A block's row numbers, its ids and the new columns: types whose size Dask can tell.
_Scored = tuple[Array, Any, dict[str, Array]]


def write_predictions(
    model: Any, data: Any, path: FilePath | IO[bytes], *, decision: bool = False
) -> int:
    """Write each row's prediction, a few blocks at a time, and return the number of rows.

    The columns are `row`, the source row number from 0, or else the `ids` given to `read`; then
    `prediction`; then, for a calibrated model, `probability_A` for each class A. The file appears
    only once it is complete, and never in place of a file that the data or the model came from.

    Parameters
    ----------
    model : an estimator or a Pipeline that `save` takes
    data : Dataset, or anything else that `predict` takes
    path : path or binary file
        Its suffix chooses the format: .parquet, .csv or .tsv. An open file gets CSV.
    decision : bool, default=False
        Add the columns of `decision_function`.
    """
    last, blocks = model_input(model, data)
    refuse_overwriting(path, [*blocks.sources, *inputs_of(model)])
    with ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            write, file = writer_for(Path(path)), stack.enter_context(replacing(path))
        else:
            write, file = write_csv, path
        finished = start_stage("predict")
        names = last.decision_names() if decision else []
        decide = last.block_decider() if decision else None
        score = partial(_score, last.block_predictor(), decide, names)
        if calibrated := last.calibrated():
            score = partial(_score_calibrated, calibrated, names)
        engine = stack.enter_context(open_engine(check_jobs(last.n_jobs), local=not is_lazy(data)))
        tables = _tables(stream(engine, blocks.widened(8 * len(names)), "predict", score))
        first = next(tables, None)
        if first is None:
            raise ValueError("The data has no rows.")
        n_rows = write(file, first.schema, chain([first], tables))
    finished(n_rows)
    return n_rows


def _score(
    predict: BlockFunction, decide: BlockFunction | None, names: list[str], block: Block
) -> _Scored:
    columns = {"prediction": predict(block)}
    if decide:
        columns.update(zip(names, decide(block).reshape(len(block), -1).T, strict=True))
    return block.rows, block.ids, columns


def _score_calibrated(calibrated: Calibrated, names: list[str], block: Block) -> _Scored:
    logs = calibrated.log_probabilities(block)
    columns = {"prediction": calibrated.classes_of(logs)}
    labels = (f"probability_{label}" for label in calibrated.classes.tolist())
    columns.update(zip(labels, np.exp(logs.T), strict=True))
    if names:
        decisions = calibrated.decisions_of(logs).reshape(len(block), -1)
        columns.update(zip(names, decisions.T, strict=True))
    return block.rows, block.ids, columns


def _tables(results: Iterable[_Scored]) -> Iterator[Any]:
    count = 0
    for rows, ids, columns in results:
        start, count = count, count + len(columns["prediction"])
        if ids is not None:
            keys = {str(name): values for name, values in ids.items()}
        else:
            # Pieces of text do not know where they start.
            keys = {"row": rows if len(rows) else np.arange(start, count)}
        if taken := keys.keys() & columns.keys():
            raise ValueError(f"The id column {min(taken)!r} has the name of an output column.")
        yield pa.table(keys | columns)
