"""A mixture of SVM experts."""
