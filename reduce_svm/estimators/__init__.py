"""scikit-learn estimators: they check their input and state their problem."""
