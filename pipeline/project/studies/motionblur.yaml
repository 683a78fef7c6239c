# Training with and without MotionBlur.
rows:
  "off": {title: no MotionBlur, set: [train.augment.blur=0]}
  "on": {title: MotionBlur, set: [train.augment.blur=0.2]}
