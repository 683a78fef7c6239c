# The MotionBlur paper's ViT-B/16 on Market-1501, with MotionBlur.
ingest: {train: market-1501, tests: [market-1501, occluded-reid, partial-reid], split: {partial_queries: occluded}}
train:
  weights: timm/vit_base_patch16_224.augreg_in21k@bb70896cd6bffdd579c3d4f7284f39d0c4ab46c3
  model: {backbone: vit_base_patch16_224, pixel_classifier: false, recovery: false}
  augment: {occlude: 0}
