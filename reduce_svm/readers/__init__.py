"""Parquet, CSV, LIBSVM text, .npy and Zarr as lazy datasets."""

from reduce_svm.readers.dispatch import read

__all__ = ["read"]
