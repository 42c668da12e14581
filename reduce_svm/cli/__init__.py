"""The `reduce-svm` command."""
