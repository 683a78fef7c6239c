"""Size and position priors for the occluder classes, which have COCO's names."""

PERSON = "person"

# Typical heights, relative to a standing person. Other classes use DEFAULT_RELATIVE_HEIGHT.
RELATIVE_HEIGHTS = {
    "backpack": 0.3, "bench": 0.5, "bicycle": 0.6, "bus": 1.6, "car": 0.85, "chair": 0.55, "dog": 0.35,
    "fire hydrant": 0.45, "handbag": 0.27, "motorcycle": 0.65, "parking meter": 0.8, "potted plant": 0.6,
    "suitcase": 0.45, "truck": 1.3, "umbrella": 0.35,
}  # fmt: skip
DEFAULT_RELATIVE_HEIGHT = 0.5
# Carried objects, with the range of their top edge in image heights. All other classes stand on the ground.
CARRIED_TOP_RANGES = {"backpack": (0.15, 0.45), "handbag": (0.3, 0.6), "umbrella": (-0.1, 0.15)}
