"""Reading, validating and writing `params.yaml`."""
