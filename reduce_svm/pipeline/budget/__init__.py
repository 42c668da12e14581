"""The budget finish: a model on a few centres, fitted to every row in linear time."""
