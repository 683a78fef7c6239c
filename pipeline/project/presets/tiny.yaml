# Every stage with real models and almost no training: it checks a set-up, and its scores mean nothing.
segment: {method: detr}
parse: {method: self-supervised, parts: 5, tile: 128}
fuse: {placements: 4}
train:
  epochs: 2
  warmup_epochs: 1
  batch_people: 4
  weights: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
  model: {backbone: resnet18, size: [64, 32]}
  augment: {relight: true, jitter: 0.3}
