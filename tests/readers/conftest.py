import gzip
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write


@pytest.fixture
def load():
    """Read every block, from pieces that went through a pickle as they do on a cluster."""

    def load(data, block_bytes=1 << 20):
        pieces = pickle.loads(pickle.dumps(data.pieces))
        assert repr(pieces) == repr(data.pieces)
        blocks = [block for piece in pieces for block in piece.blocks(block_bytes)]
        parts = [block.X for block in blocks]
        if sp.issparse(parts[0]):
            for X in parts:
                X.resize(X.shape[0], max(other.shape[1] for other in parts))
            X = sp.vstack(parts)
        elif isinstance(parts[0], pd.DataFrame):
            X = pd.concat(parts, ignore_index=True)
        else:
            assert all(X.flags.c_contiguous and X.flags.writeable for X in parts)
            X = np.concatenate(parts)
        ids = [block.ids for block in blocks if block.ids is not None]
        return SimpleNamespace(
            X=X,
            y=np.concatenate([block.y for block in blocks]),
            weight=np.concatenate([block.weight for block in blocks]),
            ids=pd.concat(ids, ignore_index=True) if ids else None,
            blocks=blocks,
        )

    return load


@pytest.fixture
def small_pieces(monkeypatch):
    """Make small files act like large ones: many pieces, and most rows past the head."""
    monkeypatch.setattr("reduce_svm.readers.text.HEAD_BYTES", 64)
    for module in ("text", "parquet", "npy"):
        monkeypatch.setattr(f"reduce_svm.readers.{module}.PIECE_BYTES", 257)
