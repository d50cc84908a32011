"""The parts of `initialize`. `initialization.py` calls them, and says what each does."""
