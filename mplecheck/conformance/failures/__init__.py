"""Explaining a failure after its verdict is fixed: fault models, localization, shrinking and grouping."""
