import reduce_svm as rs
from benchmarks import kernel_sum
from pipelines import several_gpus


def test_the_kernel_sum_benchmark(gpu, capsys):
    kernel_sum.main(
        ["--device", "cuda", "--features", "3", "70", "--targets", "99", "--sources", "50"]
    )
    assert capsys.readouterr().out.count("% |") == 2


def test_the_pipelines_training(gpu, tmp_path):
    several_gpus.train("checkerboard", 600, tmp_path / "model.rsvm")
    assert rs.load(tmp_path / "model.rsvm").report_.device == "cuda"
