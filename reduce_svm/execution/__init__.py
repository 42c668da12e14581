"""Where and how passes over a dataset run: on local threads, or on a Dask cluster."""
