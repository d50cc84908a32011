import os

# Notebook kernels inherit these: tests never read the cache, and always run the quick profile.
os.environ.update(MLPINIT_CACHE="", MLPINIT_PROFILE="quick")
os.environ.pop("MLPINIT_STAGE", None)
