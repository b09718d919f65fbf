"""Estimate every coupling and field from many samples."""

from mplecheck.learning.learn import learn, learn_from_observations
from mplecheck.learning.result import Learned

__all__ = ["Learned", "learn", "learn_from_observations"]
