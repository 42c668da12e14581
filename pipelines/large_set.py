"""Write a large synthetic set as Parquet, and train on it within a memory limit, on a cluster."""

import argparse
from pathlib import Path
from typing import Any

import dask
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

import reduce_svm as rs
from reduce_svm.archive import replacing
from reduce_svm.dataset.block import Block

SETTINGS = {
    "overlap": {"C": 1, "gamma": 0.115},
    "line": {"C": 10, "gamma": 0.004},
    "checkerboard": {"C": 10, "gamma": 4},
}


def _write_piece(piece: Any, path: Path) -> None:
    block = Block.join(list(piece.blocks(1 << 30)))
    columns = {f"x{i}": column for i, column in enumerate(block.X.T)}
    with replacing(path) as file:
        pq.write_table(
            pa.table({**columns, "y": block.y}), file, use_dictionary=False, compression=None
        )


def write_set(folder: Path, problem: str, n_rows: int) -> rs.Dataset:
    """One file for each piece. Files from an earlier run are kept."""
    folder = folder.resolve() / f"{problem}-{n_rows}"
    folder.mkdir(parents=True, exist_ok=True)
    pieces = getattr(rs.synthetic, problem)(n_rows).pieces
    paths = [folder / f"part-{number}.parquet" for number in range(len(pieces))]
    missing = [pair for pair in zip(pieces, paths, strict=True) if not pair[1].exists()]
    dask.compute([dask.delayed(_write_piece)(*pair) for pair in missing])
    return rs.read(paths, target="y")


def excess_error(model: Any, problem: str, n_rows: int = 400_000) -> float:
    X, _, probability = rs.synthetic.arrays(getattr(rs.synthetic, problem)(n_rows, seed=1))
    names = getattr(model, "feature_names_in_", None)
    predicted = model.predict(X if names is None else pd.DataFrame(X, columns=names))
    return rs.synthetic.excess_error(predicted, probability)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the data and the model; all workers see it")
    parser.add_argument("--problem", choices=SETTINGS, default="overlap")
    parser.add_argument("--rows", type=float, default=1e7, help="1e8 rows of overlap take 7 GB")
    parser.add_argument("--memory-limit", default="2GB")
    parser.add_argument("--workers", type=int, help="of the local cluster; by default one a core")
    parser.add_argument("--scheduler", help="the address of a running cluster, to use instead")
    options = parser.parse_args()

    local = {"n_workers": options.workers, "threads_per_worker": 1, "host": "127.0.0.1"}
    local["dashboard_address"] = "127.0.0.1:0"
    with Client(options.scheduler) if options.scheduler else Client(**local) as client:
        print("Dashboard:", client.dashboard_link)
        data = write_set(options.folder, options.problem, int(options.rows))
        svm = rs.TwoStageSVC(**SETTINGS[options.problem], memory_limit=options.memory_limit)
        svm.set_params(checkpoint=options.folder / "checkpoints", verbose=True)
        plan = svm.plan(data)  # which chooses its finish by the size, and resumes
        print(plan)
        model = plan.compute()
    rs.save(model, options.folder / f"{options.problem}.rsvm")

    print(model.report_)
    print(f"Excess error on fresh rows: {excess_error(model, options.problem):.2f} points")


if __name__ == "__main__":
    main()
