"""The inputs of a check: probes, the spaces that they are generated from, their mutations and their predicates."""
