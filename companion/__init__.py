"""What only the notebooks and benchmarks share. It lives in the clone, and is not in the wheel."""
