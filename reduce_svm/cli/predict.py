"""`reduce-svm predict`"""

import sys
from argparse import Namespace
from pathlib import Path

from reduce_svm.cli.columns import open_model_and_data
from reduce_svm.cli.files import check_output
from reduce_svm.cli.place import working
from reduce_svm.monitor.text import printable
from reduce_svm.persistence.predictions import write_predictions
from reduce_svm.persistence.tables import writer_for


def run(arguments: Namespace) -> None:
    to_file = arguments.output != "-"
    if to_file:
        check_output(arguments, arguments.model)
        writer_for(Path(arguments.output))  # refuses an unknown suffix before a cluster starts
    else:
        arguments.quiet |= sys.stdout.isatty()  # the display would draw over the rows
    model, data = open_model_and_data(arguments, labelled=False)
    with working(arguments):
        output = arguments.output if to_file else sys.stdout.buffer
        n_rows = write_predictions(model, data, output, decision=arguments.decision)
    if to_file:
        print(f"Wrote {n_rows:,} predictions to {printable(arguments.output)}.")
