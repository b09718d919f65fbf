"""The typed table, and its interpretation as couplings, spins or node attributes."""
