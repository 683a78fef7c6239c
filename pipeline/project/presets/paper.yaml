# The DOAN paper's settings, which are the defaults: Swin-B at 256x128, K=8, 120 epochs. It needs a GPU.
train:
  augment: {blur: 0}
