"""The `evaluate` stage: scores the model and writes the report."""
