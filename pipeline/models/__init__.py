"""Adapters for the pre-trained models that prepare the data."""
