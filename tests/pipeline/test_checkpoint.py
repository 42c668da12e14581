"""A fit resumes from its own checkpoint, and from no other."""

import shutil
from contextlib import suppress
from dataclasses import make_dataclass
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import reduce_svm as rs
from reduce_svm.archive import write_archive
from reduce_svm.estimators import parameters
from reduce_svm.events import StageFinished, listening
from reduce_svm.pipeline.settings import Settings
from tests import oracles
from tests.pipeline.test_budget import assert_optimal, objectives

# By whole-number arithmetic, since the stored checkpoints are named after these very values.
X = np.arange(300)[:, None] ** 2 * [37, 61] % [101, 103] / 32
y = (X.sum(axis=1) + np.arange(300) % 5 / 4).astype(int) % 3
STORED = Path(__file__).with_name("version-1")
FRESH_STAGE = {"exact": "stage 1", "budget": "centres"}


def svc(folder, **changes):
    settings = {"finish": "exact", "max_support": 12, "selector": rs.RandomSelection(30)}
    return rs.TwoStageSVC(**{**settings, "checkpoint": folder, **changes})


def resumed(model):
    return FRESH_STAGE[model.report_.finish] not in {stage.name for stage in model.report_.stages}


def interrupt(model, after):
    def press(event):
        if isinstance(event, StageFinished) and event.name == after:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt), listening(press):
        model.fit(X, y)


@pytest.mark.parametrize("finish", FRESH_STAGE)
def test_version_1_still_resumes(tmp_path, finish):
    model = svc(shutil.copytree(STORED, tmp_path / "stored"), finish=finish).fit(X, y)
    assert resumed(model)
    (oracles.assert_exact if finish == "exact" else assert_optimal)(model, X, y)


def test_new_parameters_with_defaults_orphan_nothing(tmp_path, monkeypatch):
    class RandomSelection(rs.RandomSelection):
        def __init__(self, n_samples=None, novelty=3):
            super().__init__(n_samples)
            self.novelty = novelty

    later = make_dataclass("Settings", [("calibrate", bool, False)], bases=(Settings,), frozen=True)
    monkeypatch.setattr(parameters, "Settings", later)
    folder = shutil.copytree(STORED, tmp_path / "stored")
    assert resumed(svc(folder, selector=RandomSelection(30)).fit(X, y))
    assert not resumed(svc(folder, selector=RandomSelection(30, novelty=4)).fit(X, y))


def changed(array, value):
    array = array.copy()
    array.flat[-1] = value
    return array


OTHER = {
    "a value": ((changed(X, 0.3), y), {}),
    "a label": ((X, changed(y, (y[-1] + 1) % 3)), {}),
    "a weight": ((X, y, changed(np.ones(len(y)), 2)), {}),
    "row order": ((X[::-1], y[::-1]), {}),
    "column order": ((X[:, ::-1], y), {}),
    "sparse": ((sp.csr_array(X), y), {}),
    "C": ((X, y), {"C": 1 + 1e-9}),
    "gamma": ((X, y), {"gamma": 2}),
    "class_weight": ((X, y), {"class_weight": {0: 2}}),
    "seed": ((X, y), {"random_state": 1}),
    "selector": ((X, y), {"selector": rs.RandomSelection(31)}),
    "recovery": ((X, y), {"recovery": rs.MarginRecovery(3)}),
}


@pytest.mark.parametrize("change", OTHER)
def test_another_problem_starts_anew(tmp_path, change):
    data, settings = OTHER[change]
    svc(tmp_path).fit(X, y)
    assert not resumed(svc(tmp_path, **settings).fit(*data))
    assert len(list(tmp_path.iterdir())) == 2


def test_blocks_and_resources_may_change(tmp_path):
    svc(tmp_path).fit(X, y)
    model = svc(tmp_path, n_jobs=1, memory_limit="1GB", max_time=1e3)
    assert resumed(model.fit(da.from_array(X, (70, 2)), y))


def test_a_drawn_seed_is_stored(tmp_path):
    def drawing(folder, state):
        return svc(folder, finish="budget", random_state=np.random.RandomState(state))

    interrupt(drawing(tmp_path, 1), after="budget fit")
    model, undisturbed = drawing(tmp_path, 2).fit(X, y), drawing(None, 1).fit(X, y)
    assert resumed(model)
    assert_array_equal(model.support_, undisturbed.support_)
    assert_allclose([*objectives(model, X, y)], [*objectives(undisturbed, X, y)], rtol=1e-4)


@pytest.mark.parametrize("damage", ["cut", "flipped", "hollow"])
def test_damage_is_named(tmp_path, damage):
    svc(tmp_path).fit(X, y)
    (path,) = tmp_path.iterdir()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content[:-100] if damage == "cut" else content)
    if damage == "hollow":
        write_archive(path, "checkpoint", 1, {"seed": 0, "pool": {}})
    with pytest.raises(ValueError, match=f"{path.name} is damaged.*Delete it"):
        svc(tmp_path).fit(X, y)
