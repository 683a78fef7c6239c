"""The `train` stage: trains DOAN on the prepared files."""
