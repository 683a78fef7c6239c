# MotionBlur's sweep over l and f. The paper settles on l=3 and f=7; the other values are this project's.
preset: motionblur-occluded-duke
rows:
  l2f5: {title: "l=2, f=5", set: [blur.length=2, blur.frequency=5]}
  l2f7: {title: "l=2, f=7", set: [blur.length=2, blur.frequency=7]}
  l2f9: {title: "l=2, f=9", set: [blur.length=2, blur.frequency=9]}
  l3f5: {title: "l=3, f=5", set: [blur.length=3, blur.frequency=5]}
  l3f7: {title: "l=3, f=7", set: [blur.length=3, blur.frequency=7]}
  l3f9: {title: "l=3, f=9", set: [blur.length=3, blur.frequency=9]}
  l4f5: {title: "l=4, f=5", set: [blur.length=4, blur.frequency=5]}
  l4f7: {title: "l=4, f=7", set: [blur.length=4, blur.frequency=7]}
  l4f9: {title: "l=4, f=9", set: [blur.length=4, blur.frequency=9]}
