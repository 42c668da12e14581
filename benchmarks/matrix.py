"""Every feature through every interface, beside its peers, sorted by the ratio to the best one."""

import argparse
import re
import tempfile
from pathlib import Path

from benchmarks.cases import Case, cases
from benchmarks.harness import print_header, print_row, timed, use_native_blas

_SAME_ANSWER = 0.005


def measure(case: Case) -> tuple[float, str, float, str, float, str]:
    """The ratio, the case, our seconds, the faster peer and its seconds, and how answers differ."""
    case.ours()  # compiles
    seconds, result = timed(case.ours, 3, enough=1)
    theirs = {name: timed(call, 3, enough=0.5) for name, call in case.peers.items()}
    peer = min(theirs, key=lambda name: theirs[name][0])
    lead = case.quality(theirs[peer][1]) - case.quality(result)
    verdict = f"{lead:+.0e}" + " WORSE" * (lead > _SAME_ANSWER)
    return theirs[peer][0] / seconds, case.name, seconds, peer, theirs[peer][0], verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public sets; see docs/performance.md")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    options = parser.parse_args()
    use_native_blas()

    header, rows = ("ratio", "case", "our s", "faster peer", "its s", "its lead in score"), []
    print_header(*header)
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases(options.folder, Path(scratch), re.compile(options.only).search):
            rows.append(measure(case))
            print_row(*rows[-1])
    print_header(*header)
    for row in sorted(rows):
        print_row(*row)
    if any(row[-1].endswith("WORSE") for row in rows):
        raise SystemExit("A peer gave a better answer.")


if __name__ == "__main__":
    main()
