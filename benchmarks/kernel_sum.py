"""The rate of the RBF kernel sum in float32; on a GPU, against its measured ceiling."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import print_header, print_row, timed
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.primitives import kernel_sum
from reduce_svm.kernels.space import Space
from reduce_svm.runtime import gpu
from reduce_svm.runtime.threads import allow_device

_CHAINS = 16  # as in multiply_add.cu


def gpu_ceiling(rounds: int) -> float:
    """Floating-point operations a second, at two for each multiply-add."""
    blocks, threads = 16 * gpu.multiprocessors(), 256
    out = gpu.cupy().empty(blocks * threads, np.float32)

    def run() -> None:
        source = Path(__file__).with_name("multiply_add.cu")
        gpu.launch(source, "multiply_add", (blocks,), threads, rounds, 0.5, out)
        out[:1].get()

    run()
    return 2 * _CHAINS * rounds * len(out) / timed(run, 5)[0]


def sum_rates(n_targets: int, n_sources: int, d: int) -> tuple[float, float]:
    """Kernel values a second, and operations: three a feature for differences, two for dots."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((max(n_targets, n_sources), d), np.float32)
    space = Space.suited_to(Kernel("rbf", 1 / d), X)
    targets, sources = space.embed(X[:n_targets]), space.embed(X[:n_sources])
    run = partial(kernel_sum, targets, sources, np.arange(n_sources), rng.normal(size=n_sources))
    run()
    values = n_targets * n_sources / timed(run, 5)[0]
    return values, values * d * (3 if space.direct else 2)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--features", type=int, nargs="+", default=[2, 16, 32, 54, 64, 784])
    parser.add_argument("--targets", type=int, default=200_000)
    parser.add_argument("--sources", type=int, default=50_000)
    options = parser.parse_args(arguments)
    ceiling = None
    if options.device == "cuda":
        if missing := gpu.missing_gpu():
            raise SystemExit(f"--device cuda needs a GPU, but {missing}.")
        ceiling = gpu_ceiling(rounds=options.sources)
        print(f"The GPU's measured float32 ceiling: {ceiling / 1e9:.0f} GFLOP/s")

    print_header("features", "10^9 values/s", "GFLOP/s", "of the ceiling")
    with allow_device(options.device):
        for d in options.features:
            values, operations = sum_rates(options.targets, options.sources, d)
            share = f"{operations / ceiling:.0%}" if ceiling else ""
            print_row(d, values / 1e9, f"{operations / 1e9:.0f}", share)


if __name__ == "__main__":
    main()
