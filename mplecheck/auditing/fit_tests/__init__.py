"""Goodness-of-fit tests: score tests of candidate terms, and the findings built from them."""
