"""Files and users' arguments to values: DATA, concept lists, annotations and audit tables."""
