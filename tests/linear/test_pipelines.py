import re

import numpy as np
from sklearn.datasets import load_digits

from pipelines import splice_sites, virtual_digits


def percentages(monkeypatch, capsys, script, *arguments):
    monkeypatch.setattr("sys.argv", ["script", *arguments])
    script.main()
    return [float(text) for text in re.findall(r"([\d.]+)%", capsys.readouterr().out)]


def test_position_matters_for_splice_sites(monkeypatch, capsys):
    arguments = "--rows", "2000", "--order", "2", "--bits", "14"
    spectrum, degree = percentages(monkeypatch, capsys, splice_sites, *arguments)
    assert degree > 94 > spectrum


def test_virtual_digits(monkeypatch, capsys):
    found = percentages(monkeypatch, capsys, virtual_digits, "--rows", "100")
    assert len(found) == 2 and min(found) > 75


def test_virtual_examples_raise_the_accuracy_on_digits_off_centre(monkeypatch, capsys, tmp_path):
    digits, rng = load_digits(), np.random.default_rng(0)
    images = np.pad(digits.images[:200], [(0, 0), (4, 4), (4, 4)])
    X = np.array([np.roll(image, rng.integers(-1, 2), rng.integers(2)).ravel() for image in images])
    y, path = digits.target[:200], tmp_path / "digits.npz"
    np.savez(path, X=X[:30], y=y[:30], X_test=X[30:], y_test=y[30:])
    alone, virtual = percentages(monkeypatch, capsys, virtual_digits, str(path))
    assert virtual > alone + 5
