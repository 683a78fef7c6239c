"""The `fuse` stage: places occluders and fuses their masks with the labels."""
