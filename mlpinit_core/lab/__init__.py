"""Only the path that a pickled estimator in format 1 names."""
