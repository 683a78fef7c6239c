"""The `blur` stage: pre-renders MotionBlur variants."""
