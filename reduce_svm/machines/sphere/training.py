"""A sphere machine's fit: gather the rows, and enclose each pair of classes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.classes import Classes
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import random_keys, row_hashes
from reduce_svm.dataset.survey import SamplePlan
from reduce_svm.kernels.places import order_by_place
from reduce_svm.machines.sphere.matrix import SphereGram
from reduce_svm.machines.sphere.search import Enclosure, Method
from reduce_svm.runtime.threads import thread_map
from reduce_svm.solver.gram import Gram
from reduce_svm.solver.pool import Pool, Problem
from reduce_svm.solver.pulse import Pulse
from reduce_svm.training.exact import STALLED
from reduce_svm.training.job import Job
from reduce_svm.training.run import Outcome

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
        pulse, lowest = Pulse(self.tol, pool.alpha, pool.pairs), np.empty(len(pool.pairs))
        firsts, seconds = np.triu_indices(problem.n_classes, 1)

        def enclose_pair(pair: int) -> None:
            a, b = firsts[pair], seconds[pair]
            rows = order[(codes == a) | (codes == b)]
            sign = np.where(block.y[rows] == a, 1.0, -1.0)
            part = gram.take(rows) if local or len(rows) < len(gram) else gram
            found = Enclosure(replace(part, sign=sign), keys[rows], self.method, pulse)
            found.run()
            core, state = found.core, pool.pairs[pair]
            pool.alpha[rows[core.rows], np.where(core.gram.sign > 0, b - 1, a)] = core.coef
            state["bias"], state["rounding"] = (core.coef * core.gram.sign).sum(), found.rounding
            state["pending"], state["stalled"] = False, found.stalled
            lowest[pair] = found.lowest

        thread_map(enclose_pair, range(len(pool.pairs)))
        outcome = Outcome(pool.model(problem), self.method.name)
        if pool.pairs["stalled"].any():
            return replace(outcome, note=STALLED, trouble=True)
        return self._judged(outcome, float(lowest.min()))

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
        return replace(outcome, kkt_gap=gap, exact=method.stopping == "norm", note=note)


def _merged(block: Block) -> Block:
    """The first copy of each row, with the weight of all. The problem stays the same."""
    groups, distinct = pd.factorize(row_hashes(block.X, block.y))
    if len(distinct) == len(block):
        return block
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))
    return replace(block.take(firsts), weight=np.bincount(groups, block.weight))
