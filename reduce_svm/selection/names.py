"""The names by which the command line, `selector=` and `recovery=` know the public classes."""

SELECTORS = {
    "random": "RandomSelection",
    "meb": "MEBClustering",
    "hull": "ConvexConcaveHull",
    "fisher": "FisherTreeFilter",
    "tree": "TreeDirectedSampling",
    "cascade": "CascadeSelection",
}
RECOVERIES = {
    "margin": "MarginRecovery",
    "cluster": "ClusterRecovery",
    "neighbor": "NeighborRecovery",
}
