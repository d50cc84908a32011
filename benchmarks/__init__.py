"""`make benchmark`: timings and peak memory, as Markdown tables. Run it on an idle machine."""
