"""The DOAN network, its configuration, its checkpoints and its pre-trained backbones."""
