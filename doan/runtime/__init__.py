"""Devices, precision and multi-process communication."""
