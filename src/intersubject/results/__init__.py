"""Labelled results, and the folder that they are saved in."""
