"""ISC and ISFC: their values, their tests, and the analyses that the commands save."""
