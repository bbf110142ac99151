"""The audit: metrics beside reference rows, a verdict on each concept, and the findings."""
