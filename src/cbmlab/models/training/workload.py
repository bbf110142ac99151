"""`Workload`: how often a command will fit a method, so that a long one can say how long."""

from collections.abc import Callable
from dataclasses import dataclass

from cbmlab.console import duration, say

_LONG = 180  # seconds, from which a quicker way is worth a line


@dataclass(eq=False)
class Workload:
    fits: int = 1  # that are still to come
    images: int = 0  # that each fitted model then reads, if more than it learns from
    quicker: str = ""  # a sentence
    _is_told: bool = False

    def forecast(self, seconds_for_one: Callable[[], float]) -> None:
        """Said once, before the first fit that has work to do."""
        if self._is_told:
            return
        self._is_told = True
        seconds = self.fits * seconds_for_one()
        what = "Tuning" if self.fits == 1 else f"Tuning {self.fits} networks"
        advice = f" If it is stopped, the same command goes on. {self.quicker}"
        say(f"{what} takes {duration(seconds)}.{advice.rstrip() if seconds >= _LONG else ''}")

    def count_fit(self) -> None:
        self.fits = max(1, self.fits - 1)
