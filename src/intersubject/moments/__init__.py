"""Covariance matrices, whole or block by block."""
