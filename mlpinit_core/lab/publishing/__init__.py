"""From results to pages: plots, claims, summaries and the runner. Nothing here affects a cached result."""
