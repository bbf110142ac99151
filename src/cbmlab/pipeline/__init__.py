"""One run: annotate, train, audit, save."""
