"""The join of spins, covariates and formula variables to the nodes of a graph."""
