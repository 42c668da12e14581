"""Kernel values on a CUDA card."""
