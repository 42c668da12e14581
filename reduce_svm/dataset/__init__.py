"""Any input as aligned blocks of rows, and the passes over them. The only layer that knows Dask."""
