"""Made-up reviews, whose words give their aspects."""

import numpy as np
import pandas as pd

WORDS = "the food was good bad fine room loud quiet and staff kind rude we came at noon night today"
HOSTILE = " </script><img src=x onerror=alert(1)> & /home/a/b {{ 7*7 }}"


def write_reviews(folder, count=300):
    rng = np.random.default_rng(0)
    food = rng.choice(["good", "bad", "fine"], count)
    room = rng.choice(["loud", "quiet"], count)
    fillers = [" ".join(rng.choice(WORDS.split()[-6:], 5)) for _ in range(count)]
    liking = (food == "good") - 1.5 * (food == "bad") - 0.7 * (room == "loud")
    table = {
        "id": [f"r{row}" for row in range(count)],
        "text": list(map("the food was {} and the room was {} {}".format, food, room, fillers)),
        "label": np.where(liking + rng.normal(0.5, 0.9, count) > 0, "fair", "poor"),
        "split": np.where(np.arange(count) % 3 == 0, "test", "train"),
        "food": food,
        "loud": np.where(room == "loud", "yes", "no"),
    }
    pd.DataFrame(table).to_csv(folder / "reviews.csv", index=False)
    return folder / "reviews.csv"
