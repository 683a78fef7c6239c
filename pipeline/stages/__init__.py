"""One package for each stage of `dvc.yaml`. None imports another."""
