import numpy as np
import pandas as pd
import pytest

import cbmlab


def test_a_threshold_that_divides_no_concept_is_refused(squares, tiny_clip, tmp_path):
    data = cbmlab.load_dataset(squares, limit=30)
    scores = {"image": data.ids, "score:bright": np.linspace(0.1, 0.9, len(data))}
    pd.DataFrame(scores).to_csv(file := tmp_path / "scores.csv", index=False)
    with pytest.raises(cbmlab.InputError, match="The threshold 50 gives no concept both"):
        cbmlab.train(data, "naive", annotations=file, backbone=tiny_clip, threshold=50)
