"""Data for the demo, so that it needs no dataset."""
