"""Shared test code: correct and faulty implementations, scenarios and process helpers."""
