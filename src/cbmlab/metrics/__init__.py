"""The audit's metrics, one to a module: arrays in, a frozen result out."""

from cbmlab.metrics.disentanglement import dci
from cbmlab.metrics.impurity import ois
from cbmlab.metrics.leakage import leak

__all__ = ["dci", "leak", "ois"]
