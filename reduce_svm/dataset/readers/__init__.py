"""Parquet, CSV, LIBSVM text and .npy files as lazy datasets."""

from reduce_svm.dataset.readers.dispatch import read

__all__ = ["read"]
