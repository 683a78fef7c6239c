# The MotionBlur paper's ViT-B/16 on DukeMTMC-reID, with MotionBlur.
ingest: {train: dukemtmc-reid, tests: [dukemtmc-reid]}
train:
  weights: timm/vit_base_patch16_224.augreg_in21k@bb70896cd6bffdd579c3d4f7284f39d0c4ab46c3
  model: {backbone: vit_base_patch16_224, pixel_classifier: false, recovery: false}
  augment: {occlude: 0}
