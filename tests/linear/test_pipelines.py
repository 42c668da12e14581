import re

from pipelines import splice_sites, virtual_digits


def percentages(monkeypatch, capsys, script, *arguments):
    monkeypatch.setattr("sys.argv", ["script", *arguments])
    script.main()
    return [float(text) for text in re.findall(r"([\d.]+)%", capsys.readouterr().out)]


def test_position_matters_for_splice_sites(monkeypatch, capsys):
    arguments = "--rows", "2000", "--order", "2", "--bits", "14"
    spectrum, degree = percentages(monkeypatch, capsys, splice_sites, *arguments)
    assert degree > spectrum


def test_virtual_digits(monkeypatch, capsys):
    found = percentages(monkeypatch, capsys, virtual_digits, "--rows", "150")
    assert len(found) == 2 and min(found) > 75
