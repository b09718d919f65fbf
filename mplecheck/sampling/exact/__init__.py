"""Exact samplers: perfect simulation, rejection, planting and coding sets."""
