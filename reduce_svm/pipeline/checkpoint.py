"""The state from which a fit resumes, in a file named after its data and parameters.

Version 1 holds the `seed`, and either a `pool` or a `budget` model, with the parts named below.
The file's name is part of the format: whatever changes it orphans every checkpoint.
"""

import hashlib
import inspect
import json
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from reduce_svm.archive import read_archive, refusing_damage, require, write_archive
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.hashing import block_hashes, random_keys, row_hashes
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import added, fold
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.pipeline.settings import Settings
from reduce_svm.sampling.survey import checked_weights, factorise
from reduce_svm.scratch import clear_leftovers
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import PAIR_STATE, Pool

_KIND, _VERSION = "checkpoint", 1
# These may change between a run and its resumption. All other settings decide the model.
_UNKEYED = {"memory_limit", "max_time", "checkpoint", "n_jobs", "device", "seed_was_drawn"}
_UNKEYED |= {"calibrate", "staged"}  # which start from the finished model, or lead to the same
_BLOCK_PARTS = ("X", "y", "weight", "rows", "target")  # the last is optional
_POOL_PARTS = ("member", "alpha", "residual")
_PAIR_PARTS = ("bias", "top", "bottom", "rounding", "steps", "pending", "stalled")
_BUDGET_PARTS = ("coef", "bias", "precise")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _digest_block(block: Block) -> int:
    """A sum over rows, so that it does not depend on the blocks."""
    labels, positions = factorise(block)
    codes = np.array([int(_digest(str(label))[:16], 16) for label in labels.tolist()], np.uint64)
    hashes = block_hashes(block, codes[positions] + sp.issparse(block.X))
    hashes = row_hashes(np.column_stack([checked_weights(block)]), hashes)
    places = (random_keys(0, block.rows) * 2**53).astype(np.uint64) | np.uint64(1)
    return int((hashes * places).sum())


def _describe(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        defaults = {
            name: p.default for name, p in inspect.signature(type(value)).parameters.items()
        }
        return [type(value).__name__, _describe_changed(value.get_params(deep=False), defaults)]
    if isinstance(value, dict):
        return {str(key): _describe(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _describe(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_describe, value))
    return str(value).removesuffix(".0") if isinstance(value, Real) else repr(value)


def _describe_changed(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """What is at its default is left out, so that adding a parameter renames no checkpoint."""
    described = _describe(values).items()
    return {name: value for name, value in described if value != _describe(defaults.get(name, ...))}


def _file_name(digest: int, data: Dataset, settings: Settings) -> str:
    keyed = {name: value for name, value in vars(settings).items() if name not in _UNKEYED}
    if settings.seed_was_drawn:
        keyed["seed"] = "drawn"
    described = _describe_changed(keyed, {field.name: field.default for field in fields(settings)})
    key = json.dumps([digest, data.n_rows, data.n_features, described], sort_keys=True)
    return f"{_digest(key)[:32]}.rsvmc"


def _make_private(folder: Path) -> None:
    """`mkdir` would give the missing parents the usual mode."""
    if not folder.parent.exists():
        _make_private(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def _parts(source: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _read_block(state: dict[str, Any]) -> Block:
    block = Block(**{name: state["block"][name] for name in _BLOCK_PARTS if name in state["block"]})
    columns = (block.y, block.weight, block.rows, block.target if len(block.target) else block)
    require(all(len(column) == len(block) for column in columns), "rows are missing")
    return block


def _read_pool(state: dict[str, Any]) -> Pool:
    block, pairs = _read_block(state), np.zeros(len(state["pairs"]["bias"]), PAIR_STATE)
    for name in _PAIR_PARTS:
        pairs[name] = state["pairs"][name]
    arrays = {name: state[name] for name in _POOL_PARTS}
    return Pool(block, block_hashes(block), pairs=pairs, **arrays)


def _read_budget(state: dict[str, Any]) -> dict[str, Any]:
    return {"support": _read_block(state), **{name: state[name] for name in _BUDGET_PARTS}}


@dataclass
class Checkpoint:
    """Without a `path` it holds nothing, and saves nothing. What it holds, it hands over once."""

    path: Path | None = None
    _seed: int | None = None
    _pool: Pool | None = None
    _budget: dict[str, Any] | None = None

    @classmethod
    def open(cls, engine: Engine, data: Dataset, settings: Settings) -> "Checkpoint":
        """Takes a pass, since only the rows themselves tell whether the data is the same."""
        assert settings.checkpoint is not None
        folder = Path(settings.checkpoint)
        _make_private(folder)
        clear_leftovers(folder)
        digest = fold(engine, data, "fingerprint", _digest_block, added) % 2**64
        path = folder / _file_name(digest, data, settings)
        if not path.exists():
            return cls(path)
        try:
            tree = read_archive(path, _KIND, _VERSION)[1]
            with refusing_damage(path, _KIND):
                if "pool" in tree:
                    return cls(path, tree["seed"], _pool=_read_pool(tree["pool"]))
                return cls(path, tree["seed"], _budget=_read_budget(tree["budget"]))
        except ValueError as error:
            raise ValueError(f"{str(error).rstrip('.')}. Delete it to start anew.") from error

    def seed(self, proposed: int) -> int:
        """The seed of the run that is resumed, if one is."""
        if self.path is None:
            return proposed
        self._seed = proposed if self._seed is None else self._seed
        return self._seed

    def _save(self, name: str, block: Block, **parts: Any) -> None:
        if self.path is not None:
            tree = {"seed": self._seed, name: {"block": _parts(block, _BLOCK_PARTS), **parts}}
            write_archive(self.path, _KIND, _VERSION, tree, private=True)

    def save_pool(self, pool: Pool) -> None:
        pairs = {name: pool.pairs[name] for name in _PAIR_PARTS}
        self._save("pool", pool.block, pairs=pairs, **_parts(pool, _POOL_PARTS))

    def pool(self) -> Pool | None:
        pool, self._pool = self._pool, None
        return pool

    def save_budget_model(self, model: PairwiseModel) -> None:
        self._save("budget", model.support, **_parts(model, _BUDGET_PARTS))

    @property
    def holds_budget_model(self) -> bool:
        return self._budget is not None

    def budget_model(self, kernel: Kernel) -> PairwiseModel | None:
        parts, self._budget = self._budget, None
        return None if parts is None else PairwiseModel(kernel, **parts)
