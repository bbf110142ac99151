"""The audit's metrics, one to a module: arrays in, a frozen result out."""

from cbmlab.metrics.published.cas_score import cas
from cbmlab.metrics.published.ctl_icl import ctl, icl
from cbmlab.metrics.published.dci_score import dci
from cbmlab.metrics.published.leak_score import leak
from cbmlab.metrics.published.nis_score import nis
from cbmlab.metrics.published.ois_score import ois

__all__ = ["cas", "ctl", "dci", "icl", "leak", "nis", "ois"]
