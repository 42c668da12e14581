"""The pipeline: survey, select, solve, recover, solve, prove.

Each stage has its module. A `Plan` lists stages, `route` chooses them for a fit, and `driver` runs
them.
"""
