from .published.cas_score import cas
from .published.ctl_icl import ctl, icl
from .published.dci_score import dci
from .published.leak_score import leak
from .published.nis_score import nis
from .published.ois_score import ois

__all__ = ["cas", "ctl", "dci", "icl", "leak", "nis", "ois"]
