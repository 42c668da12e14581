"""The tutorial runs as written, and the docs point only at what exists."""

import re
from pathlib import Path

import pandas as pd
import pytest

import reduce_svm as rs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})
    assert re.search("check 1.*Exact: the KKT gap over all", capsys.readouterr().out, re.S)
    predicted = pd.read_parquet("predictions.parquet").prediction
    assert (predicted == pd.read_csv("board.csv").colour).mean() > 0.99


def test_the_page_on_plans(capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plans.md").read_text(), re.S)
    exec("\n".join(blocks), names := {})
    assert "Exact: the KKT gap over all 50,000 rows" in capsys.readouterr().out
    assert names["model"].report_.exact and len(names["models"]) == 2


def test_the_recipes_for_a_recovery_and_a_selector(capsys):
    page = (ROOT / "docs/extending.md").read_text().partition("## A new kernel")[0]
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names := {})
    assert "Exact: the KKT gap over all 20,000" in capsys.readouterr().out
    assert 0 < len(names["near"].compute()) < 10_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_public_name_is_listed():
    names = {*rs.__all__, *(name for f in rs.FAMILIES for name in getattr(rs, f).__all__)}
    assert names <= set(re.findall(r"`(?:rs\.)?(\w+)`", (ROOT / "docs/api.md").read_text()))
