"""A mixture's fit: split the rows, train the experts, and learn from a sample to combine them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.passes import first_block
from reduce_svm.machines.mixture.consensus import Consensus
from reduce_svm.machines.mixture.experts import School
from reduce_svm.machines.mixture.gate import MOST_INPUTS, Gate
from reduce_svm.machines.mixture.model import Mixture
from reduce_svm.machines.mixture.parts import Dealt, Gated, ranks_in_class
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.run import STALLED, Outcome
from reduce_svm.sampling.classes import Classes, standing_for_all, stands_for
from reduce_svm.sampling.survey import SamplePlan
from reduce_svm.solver.pool import Problem

_SAMPLE_ROWS, _CLASS_FLOOR = 30_000, 256
_HOLD_OUT_EVERY = 10  # of the sample's rows
_MARGINS_SHARE = 0.25  # of the solver's memory
_GATE_COPIES = 8  # two gates, a gradient, Adam's moments and their temporaries


@dataclass(frozen=True)
class MixtureTrainer:
    """The estimator's parameters of the same names."""

    n_experts: int | None
    combine: str
    n_hidden: int
    max_rounds: int
    tol: float
    seed: int

    def sample_plan(self, job: Job, data: Dataset) -> SamplePlan:
        room = job.memory.sample_bytes
        size = min(_SAMPLE_ROWS, room / first_block(job.engine, data, _row_bytes))
        return SamplePlan(self.seed, size / (data.n_rows or 1), _CLASS_FLOOR, room)

    def _seed(self, use: int) -> int:
        """A seed for this `use`, independent of the sample's and of every other use's."""
        return int(np.random.default_rng([self.seed, use]).integers(2**63))

    def train(self, job: Job, classes: Classes, problem: Problem) -> Outcome:
        n_rows = int(classes.counts.sum())
        n_experts = self.n_experts or math.ceil(math.sqrt(n_rows) / 25)
        if n_experts > n_rows:
            raise ValueError(f"n_experts={n_experts:,} exceeds the {n_rows:,} rows with a weight.")
        rule = self.combine if n_experts > 1 else "mean"
        row_bytes = 8 * n_experts * problem.n_classes * (job.memory.copies + 2)
        sample = self._thinned(classes.sample, _MARGINS_SHARE * job.memory.solver_bytes / row_bytes)
        # The sample favours small classes, which its weights must undo.
        sample = standing_for_all(sample, classes.counts)
        held = len(sample) * row_bytes
        school = School(job, classes, problem, n_experts, abstain=rule != "gate", held_bytes=held)
        if rule == "gate":
            outcome = self._gated(school, sample)
        else:
            outcome = Outcome(self._agreed(school, sample, rule), "mixture")
        if school.stalled:
            return replace(outcome, note=STALLED, trouble=True)
        note = f"each of the {n_experts:,} experts is the SVM of its own part of the rows only."
        return replace(outcome, note=note if n_experts > 1 else "this is a mixture of one SVM.")

    def _thinned(self, sample: Block, most: float) -> Block:
        quotas = np.ceil(np.bincount(sample.y) * most / len(sample))
        return sample.take(np.flatnonzero(ranks_in_class(sample, self.seed) < quotas[sample.y]))

    def _agreed(self, school: School, sample: Block, rule: str) -> Mixture:
        parts = Dealt.of(school.classes.sample, school.n_experts, self._seed(0))
        shape = school.n_experts, math.comb(school.problem.n_classes, 2)
        equal = Consensus(np.full(shape, 1 / school.n_experts), votes=rule == "vote")
        mixture = Mixture.of(school.experts("experts", parts), equal)
        if rule in ("vote", "mean"):
            return mixture
        with school.job.stage("weigh", len(sample)):
            margins = _margins(school.job, mixture, sample)
            return replace(mixture, combiner=Consensus.fitted(rule, sample, margins, parts(sample)))

    def _gated(self, school: School, sample: Block) -> Outcome:
        """Rounds of experts and gate, while the error on rows that neither sees keeps falling."""
        job, n_experts = school.job, school.n_experts
        sample, test = self._held_out(sample)
        school.withheld = test.rows
        counts = school.classes.counts - np.bincount(test.y, minlength=school.problem.n_classes)
        sizes, cap = stands_for(sample, counts), math.ceil(counts.sum() / n_experts)
        gate = self._first_gate(school, sample)
        seen = school.classes.sample
        seen = seen.take(np.flatnonzero(~np.isin(seen.rows, test.rows)))
        parts: Dealt | Gated = Dealt.of(seen, n_experts, self._seed(0))
        scores: dict[str, float] = {}
        for number in range(1, self.max_rounds + 1):
            mixture = Mixture.of(school.experts(f"experts {number}", parts), gate)
            with job.stage(f"gate {number}", len(sample)):
                rows = (sample.X, _margins(job, mixture, sample), sample.weight)
                gate = job.engine.call("gate", gate.trained, *rows, self._seed(2 * number + 1))
                mixture = replace(mixture, combiner=gate)
                if not len(test):
                    return Outcome(mixture, "mixture")
                right = job.engine.call("score", mixture.predict, test.X) == test.y
            record = max(scores.values(), default=-1)
            scores[f"round {number}"] = score = float(np.average(right, weights=test.weight))
            if score <= record:
                break
            best = mixture
            # A stall takes all the solver's patience, and new parts would be as badly scaled.
            if school.stalled or number == self.max_rounds:
                break
            if number == 1:  # from now on, the best mixture is held beside the one in training
                school.held_bytes += school.model_bytes(best)
            parts = Gated.of(gate, sample, sizes, cap, self._seed(2 * number + 2))
        return Outcome(best, "mixture", held_out={"rows": len(test), **scores})

    def _held_out(self, sample: Block) -> tuple[Block, Block]:
        """The rows to learn from, and those that judge the rounds, if there are several."""
        unseen = (ranks_in_class(sample, self._seed(1)) + 1) % _HOLD_OUT_EVERY == 0
        unseen &= self.max_rounds > 1
        return sample.take(np.flatnonzero(~unseen)), sample.take(np.flatnonzero(unseen))

    def _first_gate(self, school: School, sample: Block) -> Gate:
        """An untrained gate, whose memory is taken out of the school's."""
        n_weights = self.n_hidden * (min(sample.X.shape[1], MOST_INPUTS) + school.n_experts)
        school.held_bytes += 8 * n_weights * _GATE_COPIES * school.job.engine.n_processes
        remedy = "lower n_hidden or n_experts"
        school.job.memory.require_solver(school.held_bytes, "The gate", remedy)
        return Gate.untrained(sample.X, self.n_hidden, school.n_experts, self._seed(2))


def _row_bytes(block: Block) -> float:
    return block.nbytes / len(block)


def _margins(job: Job, mixture: Mixture, sample: Block) -> Array:
    """`Mixture.expert_margins`, with a share of the rows for each worker."""
    shares = np.array_split(np.arange(len(sample)), max(1, job.engine.n_processes - 1))
    calls = [(sample.take(rows) if len(shares) > 1 else sample,) for rows in shares]
    return np.concatenate(job.engine.call_each("margins", mixture.expert_margins, calls))
