"""One package for each interface that can be checked."""
