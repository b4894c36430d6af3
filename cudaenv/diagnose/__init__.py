"""`doctor` and `explain`."""
