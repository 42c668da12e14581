"""What a fit did, and what may be claimed of its result."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from reduce_svm.events import StageFinished
from reduce_svm.markup import card, paragraph, stage_table


@dataclass(frozen=True, repr=False)
class Report:
    """A fitted estimator's `report_`.

    Attributes
    ----------
    finish : {"exact", "budget", "sample", "none"}
        The finish that made the model. "sample" is the exact SVM of a random sample, which
        `finish="auto"` keeps where it beats the budget model. The other machines give their name.
    exact : bool
        Whether a pass over every row proved the model to be the SVM of all rows.
    kkt_gap : float or None
        LIBSVM's stopping measure over all rows, in the worst pair of classes, if it was measured.
    n_passes : int
        Times that the data was read.
    note : str
        Why the model is not exact, or what was proved where that is no KKT gap.
    held_out : dict or None
        After a budget fit: the number of `rows` that no model had seen, and each model's
        weighted score on them, which `measure` names.
    n_unlabelled : int
        Rows of the files that were left out for want of a label. `n_rows` counts the others.
    """

    finish: str
    exact: bool
    kkt_gap: float | None
    tol: float
    n_rows: int
    n_support: int
    n_passes: int
    device: str
    seconds: float
    stages: tuple[StageFinished, ...]
    note: str = ""
    held_out: dict[str, float] | None = None
    n_unlabelled: int = 0
    measure: str = "Accuracy"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        return {**asdict(self), "stages": [asdict(stage) for stage in self.stages]}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return cls(
            **{**values, "stages": tuple(StageFinished(**stage) for stage in values["stages"])}
        )

    @property
    def verdict(self) -> str:
        if not self.exact:
            return f"Not exact: {self.note}"
        if self.note:
            return f"Exact: {self.note}"
        return (
            f"Exact: the KKT gap over all {self.n_rows:,} rows is {self.kkt_gap:.2g}, "
            f"within tol={self.tol:g}."
        )

    def __repr__(self) -> str:
        lines = [f"{'stage':<12}{'rows in':>14}{'rows out':>12}{'support':>10}{'seconds':>10}"]
        for stage in self.stages:
            out, support = (
                "" if n is None else f"{n:,}" for n in (stage.rows_out, stage.n_support)
            )
            lines.append(
                f"{stage.name:<12}{stage.rows_in:>14,}{out:>12}{support:>10}{stage.seconds:>10.2f}"
            )
        return "\n".join([*lines, *self.summary()])

    def _repr_html_(self) -> str:
        return card(stage_table(self.stages), *map(paragraph, self.summary()))

    def summary(self) -> list[str]:
        """The sentences below the table of stages."""
        lines = [
            f"{self.n_support:,} support vectors in {self.seconds:.2f} s on the {self.device}; "
            f"passes over the data: {self.n_passes}; finish: {self.finish}."
        ]
        if self.n_unlabelled:
            lines.append(f"Rows left out for want of a label: {self.n_unlabelled:,}.")
        if self.held_out:
            scores = (
                f"{name} {100 * a:.2f}%" for name, a in self.held_out.items() if name != "rows"
            )
            rows = f"{self.held_out['rows']:,} unseen rows"
            lines.append(f"{self.measure} on {rows}: {', '.join(scores)}.")
        return [*lines, self.verdict]
