"""The dual solver's compiled steps on a CUDA GPU."""
