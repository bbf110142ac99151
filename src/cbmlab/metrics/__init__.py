"""The audit's metrics, one to a module: arrays in, a frozen result out."""

from cbmlab.metrics.alignment import cas
from cbmlab.metrics.disentanglement import dci
from cbmlab.metrics.impurity import ois
from cbmlab.metrics.information import ctl, icl
from cbmlab.metrics.leakage import leak
from cbmlab.metrics.niching import nis

__all__ = ["cas", "ctl", "dci", "icl", "leak", "nis", "ois"]
