"""Kernel values on a CUDA GPU."""
