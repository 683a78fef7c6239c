"""The files that pass between stages, each with its reader."""
