"""Readers: one file or folder in, labelled time series out."""
