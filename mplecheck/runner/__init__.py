"""Run batches, journal them, and turn their outputs into results."""
