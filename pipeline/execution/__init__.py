"""Running a stage: its definition, provenance record, lock and processes."""
