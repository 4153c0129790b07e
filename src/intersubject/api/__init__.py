"""The public functions: validate, compute, label."""
