"""Parsers for text and binary file formats."""
