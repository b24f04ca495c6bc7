"""Takes the settings of PyTorch's tracer, none of which means anything here."""

cache_size_limit = recompile_limit = 8
suppress_errors = False
