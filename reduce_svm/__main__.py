"""`python -m reduce_svm` is `reduce-svm`."""

from reduce_svm.cli.main import program

if __name__ == "__main__":
    program()
