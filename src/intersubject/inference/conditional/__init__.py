"""The conditional test: each edge given the regions that matter."""
