"""The state from which a fit resumes, in a file named after its data and parameters."""

import hashlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from reduce_svm.archive import read_archive, write_archive
from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import Engine
from reduce_svm.dataset.hashing import random_keys, row_hashes
from reduce_svm.dataset.passes import added, fold
from reduce_svm.dataset.survey import checked_weights, factorise
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import PAIR_STATE, Pool
from reduce_svm.training.settings import Settings

_KIND, _VERSION = "checkpoint", 1
# These may change between a run and its resumption. All other settings decide the model.
_UNKEYED = {"memory_limit", "max_time", "checkpoint", "n_jobs", "device", "seed", "seed_was_drawn"}
_BLOCK_PARTS = ("X", "y", "weight", "rows")


def _digest_block(block: Block) -> int:
    """A sum over rows, so that it does not depend on the blocks."""
    labels, positions = factorise(block)
    hashes = row_hashes(block.X, pd.util.hash_array(labels.astype(str).astype(object))[positions])
    hashes = row_hashes(np.column_stack([checked_weights(block)]), hashes)
    places = (random_keys(0, block.rows) * 2**53).astype(np.uint64) | np.uint64(1)
    return int((hashes * places).sum())


def _describe(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        return type(value).__qualname__, _describe(value.get_params(deep=False))
    if isinstance(value, dict):
        return sorted((str(key), _describe(item)) for key, item in value.items())
    return list(map(_describe, value)) if isinstance(value, list | tuple) else str(value)


@dataclass
class Checkpoint:
    """Without a `path` it holds nothing, and saves nothing."""

    path: Path | None = None
    stored: dict[str, Any] | None = None
    _seed: int = 0

    @classmethod
    def open(cls, engine: Engine, data: Dataset, settings: Settings) -> "Checkpoint":
        """Takes a pass, since only the rows themselves tell whether the data is the same."""
        assert settings.checkpoint is not None
        folder = Path(settings.checkpoint)
        folder.mkdir(parents=True, exist_ok=True)
        digest = fold(engine, data, "fingerprint", _digest_block, added) % 2**64
        seed = None if settings.seed_was_drawn else settings.seed
        keyed = {name: value for name, value in vars(settings).items() if name not in _UNKEYED}
        key = [digest, data.n_rows, data.n_features, seed, keyed]
        path = folder / f"{hashlib.sha256(repr(_describe(key)).encode()).hexdigest()[:32]}.rsvmc"
        return cls(path, read_archive(path, _KIND, _VERSION)[1] if path.exists() else None)

    def seed(self, proposed: int) -> int:
        """The seed of the run that is resumed, if one is."""
        self._seed = self.stored["seed"] if self.stored else proposed
        return self._seed

    def _save(self, name: str, block: Block, **arrays: Array | bool) -> None:
        if self.path is not None:
            parts = {part: getattr(block, part) for part in _BLOCK_PARTS}
            tree = {"seed": self._seed, name: {"block": parts, **arrays}}
            write_archive(self.path, _KIND, _VERSION, tree)

    def _load(self, name: str) -> dict[str, Any] | None:
        state = (self.stored or {}).pop(name, None)
        return state and {**state, "block": Block(**state["block"])}

    def holds(self, name: str) -> bool:
        return name in (self.stored or {})

    def save_pool(self, pool: Pool) -> None:
        self._save("pool", **{field.name: getattr(pool, field.name) for field in fields(pool)})

    def pool(self) -> Pool | None:
        state = self._load("pool")
        return (
            None if state is None else Pool(**{**state, "pairs": state["pairs"].astype(PAIR_STATE)})
        )

    def save_budget_model(self, model: PairwiseModel) -> None:
        self._save("budget", model.support, coef=model.coef, bias=model.bias, precise=model.precise)

    def budget_model(self, kernel: Kernel) -> PairwiseModel | None:
        state = self._load("budget")
        return None if state is None else PairwiseModel(kernel, state.pop("block"), **state)
