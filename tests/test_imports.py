import gc
import subprocess
import sys

from reduce_svm.imports import _postponed, import_quickly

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
    bokeh clevercsv cupy dask.array dask.dataframe distributed matplotlib pandas pyarrow
    scipy.optimize scipy.stats sklearn.metrics sklearn.pipeline sklearn.preprocessing sklearn.svm
"""


def test_a_plain_fit_loads_no_library_that_it_does_not_use(tmp_path):
    (tmp_path / "rows.svm").write_text("1 1:0.5\n-1 1:2\n")
    command = [sys.executable, "-c", _COLD_START, tmp_path / "rows.svm", tmp_path / "m"]
    loaded = subprocess.check_output(command, text=True).splitlines()[-1].split()
    assert "numba" in loaded and not set(loaded) & set(_SLOW.split())


def test_a_postponed_module_loads_on_first_use_and_leaves_no_stand_in(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("used_later", "used_at_once"):
        (tmp_path / f"{name}.py").write_text("value = 7")
    with _postponed("used_later"), _postponed("used_at_once"), _postponed("gc"):
        import used_later
        from used_at_once import value

        assert sys.modules["gc"] is gc
    assert "used_later" not in sys.modules
    assert value == used_later.value == 7
    assert all(sys.modules.pop(name).__file__ for name in ("used_later", "used_at_once"))


def test_the_collector_is_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, switch in (("while_off", gc.disable), ("while_on", gc.enable)):
        (tmp_path / f"{name}.py").touch()
        switch()
        import_quickly(name)
        assert gc.isenabled() == (name == "while_on")
