"""Raw files: the readers beside their peers, and the scores that the command line reaches."""

import argparse
import bz2
import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.csv
from sklearn.datasets import load_svmlight_file

import reduce_svm as rs
from benchmarks.harness import print_header, print_row, timed, use_native_blas
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import added, fold

KDD = "kddcup.data_10_percent.gz"
read_csv = partial(
    pyarrow.csv.read_csv, read_options=pyarrow.csv.ReadOptions(autogenerate_column_names=True)
)
# Name: the file, the copies of it that are joined, our format, and the peer.
READS: dict[str, tuple[str, int, str, Callable[[str], Any]]] = {
    "parse-ijcnn1": ("ijcnn1.trn.bz2", 16, "libsvm", load_svmlight_file),
    "parse-a9a": ("a9a.gz", 32, "libsvm", load_svmlight_file),
    "parse-kdd": (KDD, 2, "csv", read_csv),
}
# Name: the file to train on with its options, and the file to score with its own.
FITS = {
    "a9a": ("a9a.gz", "a9a.t.gz"),
    "adult": ("adult.data.gz --target -1", "adult.test.gz --trim-labels ."),
    "adult-tuned": ("adult.data.gz --target -1 --tune", "adult.test.gz --trim-labels ."),
    "kdd": (f"{KDD} --target -1 --workers 2", "kddcup.corrected.gz"),
}
SLOW = {"adult-tuned", "kdd"}  # run only when they are named


def count_rows(path: str, format: str) -> int:
    with open_engine(None) as engine:
        return fold(engine, rs.read(path, format=format), "parse", len, added)


def time_readers(folder: Path, scratch: Path, names: list[str]) -> None:
    print_header("file", "MB", "rows", "s", "peer s", "speed-up")
    for name in names:
        source, copies, format, peer = READS[name]
        unpack = bz2.decompress if source.endswith(".bz2") else gzip.decompress
        path = scratch / name
        size = path.write_bytes(unpack((folder / source).read_bytes()) * copies)
        ours = partial(count_rows, str(path), format)
        ours()  # compiles
        (seconds, n_rows), (theirs, _) = timed(ours, 3), timed(partial(peer, str(path)), 3, 2)
        print_row(name, size / 1e6, f"{n_rows:,}", seconds, theirs, theirs / seconds)


def score_commands(folder: Path, scratch: Path, names: list[str]) -> None:
    def run(*words: Any) -> str:
        command = [sys.executable, "-m", "reduce_svm", *words, "--quiet"]
        return subprocess.check_output(command, text=True)

    print_header("files", "train s", "evaluate s", "classes", "accuracy", "on known classes")
    for name in names:
        (train, *train_options), (test, *test_options) = map(str.split, FITS[name])
        model = scratch / "model"
        training, _ = timed(partial(run, "train", folder / train, *train_options, "-o", model))
        scoring, out = timed(
            partial(run, "evaluate", model, folder / test, *test_options, "--json")
        )
        scores = json.loads(out)
        shares = (f"{scores[key]:.2%}" for key in ("accuracy", "known_accuracy"))
        print_row(name, training, scoring, len(scores["classes"]), *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets, with the raw ones in files/")
    rows = [*READS, *FITS]
    quick = [name for name in rows if name not in SLOW]
    parser.add_argument("--rows", nargs="+", choices=rows, default=quick)
    options = parser.parse_args()
    use_native_blas()
    with tempfile.TemporaryDirectory() as scratch:
        for table, measure in ((READS, time_readers), (FITS, score_commands)):
            if names := [name for name in options.rows if name in table]:
                measure(options.folder / "files", Path(scratch), names)


if __name__ == "__main__":
    main()
