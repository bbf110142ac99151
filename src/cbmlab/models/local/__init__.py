"""Reading each concept from the patches at its region."""
