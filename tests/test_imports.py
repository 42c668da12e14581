import re
import subprocess
import sys
from pathlib import Path

import reduce_svm as rs

_COLD_START = """
import sys
import reduce_svm as rs
from reduce_svm.cli.main import main

model = rs.TwoStageSVC().fit([[0.0], [1.0]], [0.0, 1.0])
rs.save(model, sys.argv[2])
assert rs.load(sys.argv[2]).predict([[1.0]]) == 1
assert main(["train", sys.argv[1], "-o", sys.argv[2]]) == 0
print(*sys.modules)
"""
_SLOW = """
    bokeh clevercsv cupy dask.array dask.dataframe distributed matplotlib
    sklearn.metrics sklearn.pipeline sklearn.preprocessing sklearn.svm
"""


def test_a_plain_fit_loads_no_library_that_it_does_not_use(tmp_path):
    (tmp_path / "rows.svm").write_text("1 1:0.5\n-1 1:2\n")
    command = [sys.executable, "-c", _COLD_START, tmp_path / "rows.svm", tmp_path / "m"]
    loaded = subprocess.check_output(command, text=True).splitlines()[-1].split()
    assert "numba" in loaded and not set(loaded) & set(_SLOW.split())


_STATE = """
import gc, os, signal, sys, warnings
import dask.config, distributed, numba, numpy as np, sklearn.base, threadpoolctl

def state():
    return {
        "Dask": repr(dask.config.config),
        "Numba": [item for item in vars(numba.config).items() if item[0].isupper()],
        "scikit-learn": sklearn.get_config(),
        "NumPy": (np.geterr(), np.random.get_state()[1].tolist()),
        "BLAS": [blas["num_threads"] for blas in threadpoolctl.threadpool_info()],
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": dict(os.environ),
        "hooks": (sys.excepthook, sys.unraisablehook, warnings.showwarning),
    }

def refuse(*_):
    raise SystemExit("the collector was switched off")

before, gc.disable = state(), refuse
import reduce_svm as rs
X = np.random.default_rng(0).normal(size=(300, 2))
rs.TwoStageSVC(selector=rs.RandomSelection(50)).fit(X, X[:, 0] > 0).predict(X)
print([name for name, value in state().items() if value != before[name]])
"""


def test_importing_and_fitting_leave_the_process_alone():
    assert subprocess.check_output([sys.executable, "-c", _STATE], text=True).strip() == "[]"


def test_no_source_touches_the_state_of_its_process():
    """Also for a moment, which the test above would miss. The command line owns its process."""
    touching = re.compile(
        r"config\.set\(|sys\.modules(\[.*\] =|\.setdefault)|mallopt|\bgc\.|\bsignal\("
    )
    paths = [path for path in Path(rs.__file__).parent.rglob("*.py") if path.parent.name != "cli"]
    assert paths and not [path for path in paths if touching.search(path.read_text())]
