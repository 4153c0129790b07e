"""The steps that all analyses share: inputs, a design, rows, a test, and its results."""
