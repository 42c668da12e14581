"""Parquet, CSV, LIBSVM text, .npy and Zarr as lazy datasets."""

from reduce_svm.readers.dispatch import read
from reduce_svm.sampling.splitting import SplittableDataset as Dataset

__all__ = ["Dataset", "read"]
