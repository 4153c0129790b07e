"""Thresholds of reading images, brain maps, whole-brain analysis and functional alignment."""

MIN_COMMON_LABELS = 0.8
"""The share of labels that two subjects' images of one atlas have in common, at least.

A few small regions vanish in some people. Files that agree less are different atlases.
"""
