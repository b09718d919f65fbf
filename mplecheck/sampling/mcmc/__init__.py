"""Markov kernels, their initial states, their convergence diagnostics and their driver."""
