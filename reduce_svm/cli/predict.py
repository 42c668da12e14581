"""`reduce-svm predict`"""

import sys
from argparse import Namespace
from pathlib import Path

from reduce_svm.archive import check_writable
from reduce_svm.cli.columns import open_model_and_data
from reduce_svm.cli.place import working
from reduce_svm.dataset.sources import refuse_overwriting
from reduce_svm.monitor.text import printable
from reduce_svm.persistence.predictions import write_predictions
from reduce_svm.persistence.scaling import inputs_of
from reduce_svm.persistence.tables import writer_for


def run(arguments: Namespace) -> None:
    to_file = arguments.output != "-"
    model, data = open_model_and_data(arguments, labelled=False)
    if to_file:  # what `write_predictions` would refuse only once a cluster has started
        refuse_overwriting(arguments.output, [*data.sources, *inputs_of(model)])
        check_writable(arguments.output)
        writer_for(Path(arguments.output))
    else:
        arguments.quiet |= sys.stdout.isatty()  # the display would draw over the rows
    with working(arguments):
        output = arguments.output if to_file else sys.stdout.buffer
        n_rows = write_predictions(model, data, output, decision=arguments.decision)
    if to_file:
        print(f"Wrote {n_rows:,} predictions to {printable(arguments.output)}.")
