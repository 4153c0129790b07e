"""Untangle and chord: the de-biased STRINGS estimate of Ma, Lu and Liu, and its test."""
