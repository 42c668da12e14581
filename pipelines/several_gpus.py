"""Train on every GPU of this machine, with one dask-cuda worker for each."""

import argparse
from pathlib import Path

from distributed import Client

import reduce_svm as rs
from pipelines.large_set import SETTINGS, excess_error


def train(problem: str, n_rows: int, output: Path) -> None:
    """On the active client, whose own process needs no GPU. The workers generate the rows."""
    data = getattr(rs.synthetic, problem)(n_rows)
    model = rs.TwoStageSVC(**SETTINGS[problem], device="cuda", verbose=True).fit(data)
    rs.save(model, output)
    print(model.report_)
    excess = excess_error(model, problem, min(n_rows, 400_000))
    print(f"Excess error on fresh rows: {excess:.2f} points")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the model file to write")
    parser.add_argument("--problem", choices=SETTINGS, default="line")
    parser.add_argument("--rows", type=float, default=1e7)
    parser.add_argument("--threads", type=int, default=4, help="that feed each GPU")
    options = parser.parse_args()
    try:
        from dask_cuda import LocalCUDACluster
    except ImportError as error:
        raise SystemExit(f"{error}: pip install 'reduce-svm[cuda13,dask-cuda]'") from error

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCUDACluster(threads_per_worker=options.threads, **loopback) as cluster,
        Client(cluster) as client,
    ):
        print("Dashboard:", client.dashboard_link)
        train(options.problem, int(options.rows), options.output)


if __name__ == "__main__":
    main()
