"""Known results that the engines must reproduce. Their ids begin with ``reference.``."""
