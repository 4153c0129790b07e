"""`python -m intersubject`."""

from intersubject.cli.app import main

main()
