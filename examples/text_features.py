"""A CBM for text: reviews to aspects to a rating. Any encoder's vectors would do for TF-IDF."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import cbmlab

# Made-up reviews. For each aspect, what an unhappy guest says and what a happy one does.
SAID = {
    "good food": [["bland soup", "cold fries", "a stale roll"], ["tasty soup", "a fine roast"]],
    "good service": [["a rude waiter", "an hour's wait"], ["a kind waiter", "prompt staff"]],
    "quiet": [["loud music", "a noisy room"], ["a calm room", "a peaceful corner"]],
}
rng = np.random.default_rng(0)
reviews = pd.DataFrame(rng.integers(2, size=(900, 3)), columns=list(SAID))
texts = [", ".join(rng.choice(SAID[a][row[a]]) for a in SAID) for _, row in reviews.iterrows()]
is_happy = reviews.sum(axis=1) >= 2
reviews["label"] = np.where(is_happy, "recommended", "avoid")
# No review mentions this one. It mostly goes with the rating, so its AUC is high all the same.
reviews["fair price"] = is_happy ^ (rng.random(900) < 0.15)

vectorizer = TfidfVectorizer().fit(texts)
data = cbmlab.load_dataset(reviews, features=vectorizer.transform(texts))
result = cbmlab.run(data, "cbm", "review-results", metrics=[])
print(result.concepts[["auc", "within_class_auc", "verdict"]])

model = cbmlab.load_model("review-results/cbm/model")
print(model.explain(vectorizer.transform(["tasty soup, a rude waiter, a calm room"])))
