# Real data on a laptop, with models from Hugging Face only. docs/results.md has the measurements behind it.
segment: {method: detr}
parse: {method: self-supervised, parts: 5}
fuse: {people: 0, held_out: 0.1, crowd_placements: 16}
train:
  epochs: 30
  warmup_epochs: 2
  optimiser: adamw
  lr: 0.001
  backbone_lr_factor: 0.03
  weight_decay: 0.05
  weights: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454
  model:
    backbone: vit_small_patch14_dinov2
    size: [128, 64]
    channel_attention: false
    spatial_attention: false
    recovery: false
    mirror: true
    calibrate: true
    visibility_head: true
    compare_all_parts: true
  augment: {occlude: 0.2, crowd: 0.3, crowd_behind: 0.25, relight: true, jitter: 0.3}
