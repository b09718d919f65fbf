"""Calling an implementation: adapters for functions and programs, call budgets, isolation and cost calibration."""
