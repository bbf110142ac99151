"""Saying beforehand that an audit is long, and showing how far it is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cbmlab.auditing.measuring import run_metric
from cbmlab.auditing.records import NOT_ASKED_FOR
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import AuditRows
from cbmlab.console import progress, say
from cbmlab.errors import counted
from cbmlab.metrics.base import Metric, Result
from cbmlab.metrics.registry import DEFAULT
from cbmlab.solvers.runtime import thread_count

_SECONDS_A_UNIT = 4e-8  # of one core; a unit is a row, a score, and a class or a concept
_LONG_SECONDS = 60


@contextmanager
def audit_progress(
    sample: AuditRows, metrics: Sequence[Metric], row_count: int
) -> Iterator[Callable[[ScoreSet], dict[str, Result]]]:
    """Yield the function that gives the metrics of one row of the summary."""
    seconds = row_count * _work(sample, metrics) * _SECONDS_A_UNIT / thread_count()
    if seconds > _LONG_SECONDS:
        say(
            f"This audit will take roughly {counted(round(seconds / 60), 'minute')}. Leaving out "
            "the reference rows, or the metrics 'leak' and 'dis', makes it much shorter."
        )
    with progress("Auditing", row_count * len(metrics), passing=True) as advance:

        def measure(score_set: ScoreSet) -> dict[str, Result]:
            results = dict.fromkeys(DEFAULT, NOT_ASKED_FOR)
            for metric in metrics:
                results[metric.key] = run_metric(metric, score_set)
                advance(1)
            return results

        yield measure


def _work(sample: AuditRows, metrics: Sequence[Metric]) -> float:
    scores, concepts = len(sample.table.names), len(sample.table.truth_names)
    work = {
        "leak": int(sample.fit.sum()) * concepts * (int(sample.classes.max()) + 1),
        "dis": int(sample.labelled_test.sum()) * scores * concepts,
    }
    return sum(work.get(metric.key, 0) for metric in metrics)
