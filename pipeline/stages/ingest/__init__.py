"""The `ingest` stage: validates the datasets and packs their images."""
