"""`reduce-svm export`"""

from argparse import Namespace

import reduce_svm
from reduce_svm.monitor.text import printable


def run(arguments: Namespace) -> None:
    if arguments.output == "-":
        raise ValueError("Give -o a file's name: svm-predict cannot read a model from a pipe.")
    reduce_svm.export_libsvm(reduce_svm.load(arguments.model), arguments.output)
    print(f"Wrote the LIBSVM model {printable(arguments.output)}.")
