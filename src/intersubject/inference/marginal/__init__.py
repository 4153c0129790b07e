"""Inter-subject correlation (ISC) and functional correlation (ISFC), and their tests."""
