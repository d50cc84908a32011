"""Reading, checking, sampling and standardising rows."""
