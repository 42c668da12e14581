"""The commands and their options. Imports nothing heavy, so that `--help` is instant.

Options that are not given are absent from the result, so the library's defaults hold.
"""

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import reduce_svm
from reduce_svm.monitor.text import printable
from reduce_svm.selection.names import RECOVERIES, SELECTORS

KINDS = {
    "--regress": ("TwoStageSVR", "predict a number"),
    "--one-class": ("TwoStageOneClassSVM", "tell outliers, without labels"),
    "--linear": ("linear.LinearSVC", "a linear classifier"),
}

_AddOption = Callable[..., Any]


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(argument_default=SUPPRESS, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"reduce-svm: error: {printable(message)} (see {self.prog} --help)\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="reduce-svm", description=reduce_svm.__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {reduce_svm.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, purpose: str) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    train = add_command("train", "Train a model on files, and save it.")
    predict = add_command("predict", "Write each row's prediction.")
    evaluate = add_command("evaluate", "Score a model on labelled files.")
    info = add_command("info", "Describe a model file.")
    export = add_command("export", "Write a model in LIBSVM's format, for svm-predict.")
    add_command("demo", "Train and score on the Statlog shuttle data.")
    for command in (predict, evaluate, info, export):
        command.add_argument("model", metavar="MODEL", help="a model file")
    for command in (evaluate, info):
        command.add_argument("--json", action="store_true", default=False, help="print JSON")
    for command in (train, export):
        command.add_argument(
            "-o", "--output", required=True, metavar="FILE", help="the file to write"
        )
    predict.add_argument(
        "-o", "--output", default="-", help="a .parquet, .csv or .tsv file (CSV on stdout)"
    )
    predict.add_argument(
        "--decision", action="store_true", default=False, help="add the decision values"
    )
    kinds = train.add_argument_group("kind of model (a kernel classifier)")
    kind = kinds.add_mutually_exclusive_group().add_argument
    for flag, (name, purpose) in KINDS.items():
        kind(flag, dest="kind", action="store_const", const=name, help=purpose)
    train.set_defaults(kind="TwoStageSVC")
    _add_model_options(_group(train, "model", "parameters."))
    _add_encoder_options(_group(train, "encoding", "encoder."))
    for command in (train, predict, evaluate):
        command.add_argument("data", metavar="DATA", nargs="+", help="files, folders or patterns")
        _add_read_options(_group(command, "data (a COLUMN is a name, or a number from 0)", "read."))
        _add_place_options(command.add_argument_group("where it runs"))
    return parser


def section(arguments: Namespace, prefix: str) -> dict[str, Any]:
    """The given options of "parameters.", "encoder." or "read.", by their names in Python."""
    items = vars(arguments).items()
    return {name.removeprefix(prefix): value for name, value in items if name.startswith(prefix)}


def flags() -> dict[str, str]:
    """The flag of each option that is spelled otherwise in Python."""
    found = {"n_jobs": "--n-jobs"}

    def note(flag: str, _metavar: Any, _help: str, name: str = "", **_: Any) -> None:
        found[name or _python_name(flag)] = flag

    for add_options in (_add_model_options, _add_encoder_options, _add_read_options):
        add_options(note)
    return found


def _python_name(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def _group(command: ArgumentParser, title: str, prefix: str) -> _AddOption:
    group = command.add_argument_group(title)

    def add(flag: str, metavar: str | None, help: str, name: str = "", **settings: Any) -> None:
        dest = prefix + (name or _python_name(flag))
        settings |= {"metavar": metavar} if metavar else {}
        group.add_argument(flag, dest=dest, help=help, **settings)

    return add


def _add_model_options(add: _AddOption) -> None:
    add("-C", "NUMBER", "the cost of a margin violation (1)", type=float)
    add("--epsilon", "NUMBER", "--regress: the error that costs nothing (0.1)", type=float)
    add("--nu", "SHARE", "--one-class: of the rows, to be outliers (0.5)", type=float)
    add("--loss", "NAME", "--linear: squared_hinge (default) or hinge")
    add("--kernel", "NAME", "rbf (default), linear, poly or sigmoid")
    add("--gamma", "NUMBER", "a number, scale (default) or auto", type=_value)
    add("--degree", "N", "of the poly kernel (3)", type=int)
    add("--coef0", "NUMBER", "of the poly and sigmoid kernels (0)", type=float)
    add("--tol", "NUMBER", "the KKT gap to reach (0.001)", type=float)
    add("--class-weight", "WEIGHTS", "balanced, or LABEL=WEIGHT,...", type=_class_weight)
    add("--decision-function-shape", "SHAPE", "ovr (default) or ovo")
    add("--break-ties", None, "settle tied votes by decision values", action="store_true")
    part = "NAME[:KEY=VALUE,...]"
    selector, recovery = partial(_part, SELECTORS), partial(_part, RECOVERIES)
    add(
        "--selector",
        part,
        f"{', '.join(SELECTORS)} (by default random, where selecting pays)",
        type=selector,
        action="append",
    )
    add("--recovery", part, f"{', '.join(RECOVERIES)} (margin)", type=recovery)
    add("--finish", "NAME", "auto (default), exact, budget or none")
    add("--max-support", "N", "the centres of a budget model", type=int)
    add("--memory-limit", "SIZE", "such as 2GB (half of the memory)")
    add("--max-time", "SECONDS", "then keep the best model so far", type=float)
    add("--checkpoint", "FOLDER", "resume from here after an interruption")
    add("--calibrate", None, "add probabilities to the predictions", action="store_true")
    add("--solver", "NAME", "smo (default) or isda")
    add("--device", "NAME", "auto (default), cpu or cuda")
    add(
        "--tune", None, "choose C and gamma, where not given, by 5-fold search", action="store_true"
    )
    add("--seed", "N", "seeds the selection (0)", "random_state", type=int)


def _add_encoder_options(add: _AddOption) -> None:
    purpose = "scale numbers, fill gaps, encode text and dates (for CSV and Parquet)"
    add("--encode", None, purpose, action=BooleanOptionalAction)
    add("--max-categories", "N", "of a column of text (100)", type=_count)


def _add_read_options(add: _AddOption) -> None:
    add("--target", "COLUMN", "the labels; -1 is the last column", type=_value)
    add("--weight", "COLUMN", "the rows' weights", type=_value)
    for flag, purpose in {
        "--columns": "the features to keep",
        "--drop": "columns to leave out",
        "--ids": "columns to copy to the predictions",
        "--as-text": "CSV: columns that are text",
    }.items():
        add(flag, "COLUMN,...", purpose, type=_values, action="extend")
    add("--format", "NAME", "parquet, csv, tsv, libsvm, npy or zarr (from the suffix)")
    add("--trim-labels", "CHARACTERS", "to remove from both ends of each label")
    missing = "CSV: what else stands for no label"
    add("--missing-labels", "TEXT,...", missing, type=lambda text: text.split(","), action="extend")
    add("--storage-options", "KEY=VALUE,...", "for the file system of a URL", type=_pairs)
    add("--delimiter", "CHARACTER", "CSV: between values")
    add("--decimal", "CHARACTER", "CSV: . or ,")
    add("--skip-rows", "N", "CSV: the lines above the table", type=int)
    add("--encoding", "NAME", "of text that is not UTF-8")
    for flag, purpose in {
        "--header": "CSV: whether the first row names the columns",
        "--multiline": "CSV: whether quoted values hold line breaks",
        "--zero-based": "LIBSVM: whether indices start at 0",
    }.items():
        add(flag, None, purpose, action=BooleanOptionalAction)


def _add_place_options(group: Any) -> None:
    group.add_argument("--n-jobs", type=int, metavar="N", default=None, help="threads (all cores)")
    group.add_argument("-q", "--quiet", action="store_true", default=False, help="show no progress")
    cluster = partial(group.add_mutually_exclusive_group().add_argument, default=None)
    cluster("--workers", type=_count, metavar="N", help="start N worker processes on this machine")
    cluster("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")


def _value(text: str) -> Any:
    """A number, true or false if it reads as one; else text. Double quotes force text."""
    for parse in (int, json.loads):
        with suppress(ValueError):
            if isinstance(value := parse(text), int | float | str):
                return value
    return text


def _values(text: str) -> list[Any]:
    return [_value(item) for item in text.split(",")]


def _pairs(text: str) -> dict[Any, Any]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(key and value for key, _, value in pairs):
        raise ArgumentTypeError(f"expected KEY=VALUE,... and got {text!r}")
    return {_key(key): _value(value) for key, _, value in pairs}


def _key(text: str) -> Any:
    """01 is another class than 1."""
    return text if text.isdecimal() and text != str(int(text)) else _value(text)


def _class_weight(text: str) -> Any:
    return text if text == "balanced" else _pairs(text)


def _part(table: dict[str, str], text: str) -> tuple[str, dict[str, Any]]:
    """A public class's name, and its parameters."""
    name, _, parameters = text.partition(":")
    if name not in table:
        raise ArgumentTypeError(f"{name!r} is not one of {', '.join(table)}")
    return table[name], _pairs(parameters) if parameters else {}


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"expected a whole number from 1, and got {text!r}")
    return int(text)
