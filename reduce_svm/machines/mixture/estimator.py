"""A parallel mixture of SVMs, after Collobert, Bengio and Bengio (2002), and consensus rules."""

from typing import Any

from attrs import field
from sklearn.utils.validation import check_is_fitted

from reduce_svm.arrays import Array
from reduce_svm.checks import check_choice, check_real, check_whole, seed_of, with_parameters
from reduce_svm.machines.machine import Machine
from reduce_svm.machines.mixture.model import Mixture
from reduce_svm.machines.mixture.training import MixtureTrainer
from reduce_svm.stored import Stored

_RULES = ("gate", "vote", "mean", "least_squares", "likelihood")


@with_parameters
class MixtureSVC(Machine):
    """SVMs on disjoint parts of the rows, trained side by side and then combined.

    The experts run on the active Dask client's workers, or else on local threads. Only the parts
    being trained are in memory. The result approximates the SVM of all rows, without a proof.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0, tol, class_weight, decision_function_shape, break_ties
        As in `SVC`, for each expert. "scale" and "balanced" are resolved over all rows.
    n_experts : int, optional
        By default the root of the number of rows, over 25. A single expert is the plain SVM.
    combine : {"gate", "vote", "mean", "least_squares", "likelihood"}, default="gate"
        "gate" learns a weight for each expert that depends on the row, and hands the rows to the
        experts that it prefers for them. The others give each expert a fixed weight.
    n_hidden : int, default=50
        The gate's hidden units.
    max_rounds : int, default=3
        Rounds of training the experts and the gate. With more than one, up to a tenth of the rows
        are held out, to stop early and keep the best round.
    memory_limit, device, n_jobs, verbose
        As in `TwoStageSVC`. A lower limit means more passes over the data.
    random_state : int or RandomState, optional
        Seeds the parts and the gate. The default is a fixed seed.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, gamma_
        As in `TwoStageSVC`, over all experts.
    n_experts_ : int
    support_expert_ : int array of shape (n_support,)
        The expert of each support vector, in which `dual_coef_` gives its coefficients.
    intercept_ : array of shape (n_experts, pairs)
    report_ : Report
        With the gate, `held_out` has each round's accuracy.
    """

    _model: Mixture = field(init=False)

    C: float = 1.0
    n_experts: int | None = None
    combine: str = "gate"
    n_hidden: int = 50
    max_rounds: int = 3
    tol: float = 1e-3
    random_state: Any = None

    def _trainer(self) -> MixtureTrainer:
        return MixtureTrainer(
            None if self.n_experts is None else check_whole("n_experts", self.n_experts),
            check_choice("combine", self.combine, _RULES),
            check_whole("n_hidden", self.n_hidden, 1),
            check_whole("max_rounds", self.max_rounds, 1),
            check_real("tol", self.tol),
            seed_of(self.random_state),
        )

    @property
    def n_experts_(self) -> int:
        return len(self.intercept_)

    @property
    def support_expert_(self) -> Array:
        check_is_fitted(self)
        return self._model.owners

    @property
    def intercept_(self) -> Array:
        return self._sign * self._model.biases

    @property
    def coef_(self) -> Any:
        raise AttributeError("A mixture has no coef_: its experts have one each.")

    def pack(self) -> dict[str, Any]:
        return {**super().pack(), **self._model.pack()}

    def unpack(self, stored: Stored) -> None:
        super().unpack(stored)
        self._model = Mixture.unpack(self._model, stored)
