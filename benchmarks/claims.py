"""Count false claims of exactness over seeded random problems, judged in extended precision."""

import argparse
import time
from collections import Counter

import numpy as np

from benchmarks.harness import print_header, print_row
from tests import claims

_USUAL_C = 1e4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--fits", type=int, default=5000)
    parser.add_argument("--rows", type=int, default=500, help="the most in a problem")
    options = parser.parse_args()
    counts: Counter[tuple[str, bool, str]] = Counter()
    for seed in range(options.first, options.first + options.fits):
        case, start = claims.draw(seed, options.rows), time.monotonic()
        model, _ = claims.fit(case)
        seconds, report = time.monotonic() - start, model.report_
        gap = claims.true_gap(model, case.X, case.y, case.weight)
        result = "unproved" if not report.exact else "exact" if gap <= model.tol else "false"
        counts[model.kernel, case.C <= _USUAL_C, result] += 1
        if result != "exact" or seconds > 5:
            problem = f"{case.task}, {case.route}, {model.kernel}, {case.X.shape}"
            sizes = f"scale {case.scale:.0e}, C {case.C:.0e}, {seconds:.1f} s"
            gaps = f"gap {gap:.1e}, proved {report.kkt_gap or np.inf:.1e}"
            print(f"{seed} {result}: {problem}, {sizes}, {gaps}", flush=True)

    print_header("kernel", "C", "exact", "unproved", "false")
    for kernel, usual in sorted({key[:2] for key in counts}, key=lambda key: (not key[1], key[0])):
        results = (counts[kernel, usual, result] for result in ("exact", "unproved", "false"))
        print_row(kernel, f"{'up to' if usual else 'above'} {_USUAL_C:g}", *results)
    if any(result == "false" for *_, result in counts):
        raise SystemExit("A model was called exact, and is not.")


if __name__ == "__main__":
    main()
