"""STRINGS and its rivals, as functions and scikit-learn estimators."""
