"""Simulate lettuce.csv, the field of the tutorial: python examples/make_lettuce.py > examples/lettuce.csv"""

import sys

import numpy as np
import pandas as pd

import mplecheck as mc

ROW_COUNT, PLANTS_PER_ROW = 30, 50
TRUTH = {"beta": 0.15, "h": -2.4, "moisture": 0.08}
"""The disease spreads a little between neighbours, and wet soil raises the risk."""


def simulate_field(seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    plant, row = np.array(np.divmod(np.arange(ROW_COUNT * PLANTS_PER_ROW), ROW_COUNT)) + 1
    moisture_peak = np.exp(-((plant - 36) ** 2 + (row - 10) ** 2) / (2 * 9**2))
    moisture = (20 + 20 * moisture_peak + rng.normal(0, 1.5, len(row))).round(1)
    model = mc.Model(mc.families.lattice(ROW_COUNT, PLANTS_PER_ROW), covariates={"moisture": moisture})
    [spins] = mc.sample(model, TRUTH, rng=rng).spins
    state = np.where(spins > 0, "diseased", "healthy")
    return pd.DataFrame({"plant": plant, "row": row, "moisture": moisture, "state": state})


if __name__ == "__main__":
    simulate_field().to_csv(sys.stdout, index=False)
