"""Checks that keep test images out of training."""
