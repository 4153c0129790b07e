"""Tests of whether an edge differs between two conditions, or between two groups of people."""
