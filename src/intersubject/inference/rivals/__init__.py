"""Other estimators of the cross block, to compare STRINGS with."""
