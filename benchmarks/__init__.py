"""Measurements, and the plain versions that the fast code is measured and tested against."""
