"""The audit's metrics, one to a module: arrays in, a frozen result out."""

from cbmlab.metrics.cas_score import cas
from cbmlab.metrics.ctl_icl import ctl, icl
from cbmlab.metrics.dci_score import dci
from cbmlab.metrics.leak_score import leak
from cbmlab.metrics.nis_score import nis
from cbmlab.metrics.ois_score import ois

__all__ = ["cas", "ctl", "dci", "icl", "leak", "nis", "ois"]
