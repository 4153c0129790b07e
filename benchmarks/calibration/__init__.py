"""Error rates and power of the default edge tests."""
