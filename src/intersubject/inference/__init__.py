"""Statistical tests on plain arrays."""
