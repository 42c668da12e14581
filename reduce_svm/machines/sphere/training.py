"""A sphere machine's fit: gather the rows, and enclose each pair of classes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import distinct_rows, random_keys
from reduce_svm.kernels.places import order_by_place
from reduce_svm.machines.sphere.matrix import SphereGram
from reduce_svm.machines.sphere.search import Enclosure, Method
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.proof import verdict
from reduce_svm.pipeline.run import STALLED, Outcome
from reduce_svm.runtime.threads import thread_map
from reduce_svm.sampling.classes import Classes
from reduce_svm.sampling.survey import SamplePlan
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.margins import BoundedMargins
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool, Problem
from reduce_svm.solver.progress import ProgressReporter

_SAMPLE_ROWS = 256  # of each class, to measure a row's size
_FLOAT32_RIDGE, _LARGEST_RIDGE = 1e12, 1e250  # these leave room for the steps' products


@dataclass(frozen=True)
class SphereTrainer:
    method: Method
    seed: int

    @property
    def tol(self) -> float:
        return self.method.tol

    def sample_plan(self, job: Job, data: Dataset) -> SamplePlan:
        return SamplePlan(self.seed, 0.0, _SAMPLE_ROWS, job.memory.sample_bytes)

    def train(self, job: Job, classes: Classes, problem: Problem) -> Outcome:
        sample = classes.sample
        row_bytes = job.memory.pool_row_bytes(sample.nbytes / len(sample), problem.n_classes)
        remedy = "use TwoStageSVC, which streams them"
        block = job.gather(classes.data.map(_merged), row_bytes, "A sphere machine", remedy)
        block = _merged(block)  # also the copies that lay in different blocks
        with job.stage(self.method.name, len(block)) as counts:
            outcome = job.engine.call(self.method.name, self._enclose, problem, block)
            counts.n_support = len(outcome.model.support)
        return outcome

    def _enclose(self, problem: Problem, block: Block) -> Outcome:
        pool = Pool.of(block, problem.n_classes)
        block, kernel_gram = pool.block, Gram.of(problem.kernel, pool.block.X)
        with np.errstate(over="ignore", divide="ignore"):
            ridge = np.minimum(1 / (problem.C * block.weight), _LARGEST_RIDGE)
        gram = SphereGram.over(kernel_gram, np.ones(len(block)), ridge)
        gram = gram.to_float64() if ridge.max() > _FLOAT32_RIDGE else gram
        local = gram.points.space.local
        order = order_by_place(gram.points.matrix) if local else np.arange(len(block))
        codes, keys = block.y[order], random_keys(self.seed, block.rows)
        progress = ProgressReporter(self.tol, pool.alpha, pool.pairs)
        lowest = np.zeros(len(pool.pairs))
        firsts, seconds = np.triu_indices(problem.n_classes, 1)

        def enclose_pair(pair: int) -> None:
            a, b = firsts[pair], seconds[pair]
            rows = order[(codes == a) | (codes == b)]
            sign = np.where(block.y[rows] == a, 1.0, -1.0)
            part = gram.take(rows) if local or len(rows) < len(gram) else gram
            found = Enclosure(replace(part, sign=sign), keys[rows], self.method, progress)
            found.run()
            core, state = found.core, pool.pairs[pair]
            pool.alpha[rows[core.rows], np.where(core.gram.sign > 0, b - 1, a)] = core.coef
            state["bias"], state["rounding"] = math.fsum(core.coef * core.gram.sign), found.rounding
            state["pending"], state["stalled"] = False, found.stalled
            if self.method.full_check and not found.stalled:
                alpha = pool.alpha[rows, np.where(sign > 0, b - 1, a)]
                both = replace(block.take(rows), y=1 * (sign < 0))
                lowest[pair] = self._least_margin(problem, both, alpha, state["bias"])

        thread_map(enclose_pair, range(len(pool.pairs)))
        outcome = Outcome(pool.model(problem), self.method.name)
        if pool.pairs["stalled"].any():
            return replace(outcome, note=STALLED, trouble=True)
        return self._judged(outcome, float(lowest.min()))

    def _least_margin(self, problem: Problem, rows: Block, alpha: Array, bias: float) -> float:
        """A lower bound on the rows' least margin, as a share of the support vectors' mean."""
        support, sign = np.flatnonzero(alpha), 1.0 - 2 * rows.y
        precise = self.method.stopping != "norm"  # whose margins may lie far from 1
        coef = (sign * alpha)[support, None]
        model = PairwiseModel(problem.kernel, rows.take(support), coef, np.array([bias]), precise)
        # Each row's own slack lowers its target.
        rows = replace(rows, target=sign * (1 - alpha / problem.C / rows.weight))
        shrinks = alpha[:, None] > 0
        margins, errors = BoundedMargins(model, 2 * self.tol)(rows, np.ones_like(shrinks), shrinks)
        mean = np.average((margins + errors)[support, 0], weights=alpha[support])
        return float((margins - errors).min() / mean)

    def _judged(self, outcome: Outcome, lowest: float) -> Outcome:
        """A least margin m > 0 proves that m^2 W <= W* <= W."""
        method = self.method
        rule = f"the {method.stopping} rule at tol={method.tol:.2g}"
        if not method.full_check:
            note = f"{rule} was last tested on {method.n_probes:,} random rows of each class only."
            return replace(outcome, note=note)
        lowest = min(lowest, 1.0)
        proof = "that puts no bound on the squared-loss objective"
        if lowest > 0:
            proof = f"the squared-loss objective is at most {lowest**-2:.5g} times its least"
        note = f"every row meets {rule}; {proof}."
        gap = 1 - math.sqrt(max(lowest, 0))
        if method.stopping != "norm":
            return replace(outcome, kkt_gap=gap, note=note)
        outcome = verdict(outcome.model, gap, method.tol, method.name)
        return replace(outcome, note=outcome.note or note)


def _merged(block: Block) -> Block:
    """The first copy of each row, with the weight of all. The problem stays the same."""
    if not (copies := distinct_rows(block.X, block.y)):
        return block
    return replace(block.take(copies.firsts), weight=np.bincount(copies.numbers, block.weight))
