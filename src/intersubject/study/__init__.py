"""Recordings aligned on stimulus time and on regions. All input is validated here."""
