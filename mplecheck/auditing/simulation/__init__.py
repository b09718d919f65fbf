"""Checks that simulate the audited model: existence, error, coverage and the parametric bootstrap."""
