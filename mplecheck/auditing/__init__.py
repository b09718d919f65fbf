"""The audit of a user's instance. Its results are measurements: none has an expected verdict.

This package and its subpackages import nothing in ``__init__``, because the fit command uses ``fit_tests.terms`` and
``fit_tests.screening`` and must not pay the import time of the samplers.
"""
