"""Checking a command's output before any work is done."""

from argparse import Namespace
from pathlib import Path

from reduce_svm.archive import check_writable
from reduce_svm.cli.arguments import section
from reduce_svm.cli.unnamed import is_file
from reduce_svm.dataset.readers.files import find_files


def check_output(arguments: Namespace, *other_inputs: str) -> None:
    output, options = Path(arguments.output), section(arguments, "read.")
    check_writable(output)
    if output.exists():
        beside = [options[role] for role in ("target", "weight") if is_file(options.get(role))]
        local = [
            path
            for path in (*arguments.data, *beside)
            if "://" not in path or path.startswith("file:")
        ]
        found = [file.path for file in find_files(local)] if local else []
        refuse_overwriting(output, *found, *other_inputs)


def refuse_overwriting(output: Path, *inputs: str) -> None:
    if output.exists() and any(p.exists() and p.samefile(output) for p in map(Path, inputs)):
        raise ValueError(f"{output} is one of the inputs. Choose another name for the output.")
