"""Statistical tests of whether a concept is seen, and whether it leaks."""
