"""File storage that the bank and the pipeline's artifacts share: atomic writes, HDF5 and digests."""
