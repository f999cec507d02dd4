"""What the user states: the SDE, its formulas, its domain and its start."""
