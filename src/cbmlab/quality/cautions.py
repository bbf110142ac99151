"""What a reader must know about the data before trusting one model's figures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cbmlab.data.names import lookalike_classes
from cbmlab.data.score_tables import BYPASSED, DISCOVERED, LABEL_AWARE_CAUTION
from cbmlab.data.splits import crossing_subjects
from cbmlab.errors import counted, listing
from cbmlab.metrics.base import unknown_scores
from cbmlab.quality.sampling import Sample


def data_cautions(sample: Sample, concepts: pd.DataFrame) -> Iterator[str]:
    table = sample.table
    if table.split is not None and (crossing := crossing_subjects(table.split, table.subjects)):
        yield crossing
    if alike := lookalike_classes(table.labels):
        yield alike
    if table.predictions is not None and (unseen := set(table.predictions) - set(table.labels)):
        yield f"The model predicts {listing(sorted(unseen))}, which no row has as its label."
    if table.label_aware:
        yield LABEL_AWARE_CAUTION
    if table.is_marked(BYPASSED):
        yield (
            "A residual carries the features straight to the label, bypassing the concepts. Its "
            "F1 is not the concepts' doing, and an explanation by them is partial."
        )
    if table.is_marked(DISCOVERED):
        yield (
            "Its scores are discovered units, whose names are guesses. Each true concept is judged "
            "by the unit that matches it best on the fit rows, whatever that unit is called."
        )
    if table.dropped:
        yield f"The model dropped {listing(table.dropped, 10)}; its figures are for the rest."
    if not sample.labelled_test.any():
        return

    varying = concepts[["positives", "negatives"]].min(axis=1) > 0
    decided = concepts["decided_by_class"]
    if decided.any() and decided[varying].all():
        yield (
            "The true concepts are a function of the class, so this data cannot tell seeing a "
            "concept from recognising the class, and no concept can be tested for a leak."
        )
    elif decided.any():
        yield (
            f"The truth of {listing(concepts.index[decided])} is a function of the class. There, "
            "this data cannot tell seeing a concept from recognising the class."
        )
    if not varying.all():
        yield (
            "Left out of the means, for want of both true values among the test rows: "
            f"{listing(concepts.index[~varying], 10)}."
        )
    if gaps := int(unknown_scores(table.scores).sum()):
        yield (
            f"The table lacks {counted(gaps, 'score')}. A row is left out of that concept's own "
            "figures; LEAK and DIS fill the gap with the column's usual value."
        )
    labelled = ~np.isnan(table.truth).all(axis=1)
    fitted = set(table.labels[sample.fit & labelled])
    if unfitted := set(table.labels[sample.scored & labelled]) - fitted:
        yield (
            f"No fit rows have the class {listing(sorted(unfitted))}. LEAK's probes both get it "
            "wrong, and class-only gives it each concept's overall mean."
        )
