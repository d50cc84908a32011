compare=None
