from pipelines import slides


def test_the_line_experiment_prints_the_slides_columns(capsys, tmp_path):
    sizes = ["--most-rows", "5000", "--test-rows", "5000"]
    slides.main([str(tmp_path), "--sets", "line", *sizes, "--pictures", str(tmp_path / "steps")])
    drawn = {path.name for path in (tmp_path / "steps").iterdir()}
    assert drawn == {"line-MEB-SVM2.png", "line-RS-SVM2.png"}
    lines = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines()]
    header, _, *body = [[cell.strip() for cell in line] for line in lines if line]
    rows = {row[1]: dict(zip(header, row, strict=True)) for row in body if row[0] == "5000"}
    assert list(rows) == ["MEB-SVM2", "RS-SVM2", "exact", "LIBSVM"]
    assert all(float(row["Acc"]) > 99 for row in rows.values())
    assert rows["exact"]["Acc"] == rows["LIBSVM"]["Acc"]
    assert int(rows["RS-SVM2"]["TrD1"]) == 400
    assert 0 < int(rows["MEB-SVM2"]["#MC"]) < 50
    assert int(rows["MEB-SVM2"]["TrD2"]) < 2500
