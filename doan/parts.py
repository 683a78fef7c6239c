"""The body part of each label. Label 0 is the background."""

import numpy as np

PART_NAMES = {
    5: ("head", "upper torso", "lower torso", "legs", "feet"),
    8: ("head", "left arm", "right arm", "torso", "left leg", "right leg", "left foot", "right foot"),
}
UNLABELLED = 255  # pixels that the parsing loss leaves out
HIDDEN_OFFSET = 128  # added to the label of a part that an occluder hides, for the visibility head


def get_slot_names(part_count: int) -> tuple[str, ...]:
    """The name of each of an image's K+1 embeddings."""
    return ("foreground", *PART_NAMES[part_count]) if part_count else ("whole",)


def make_mirror_table(part_count: int) -> np.ndarray:
    """A 256-entry table that takes each label to its mirror image's: left and right are swapped."""
    names = PART_NAMES[part_count] if part_count else ()
    table = np.arange(256, dtype=np.uint8)
    for left, name in enumerate(names, start=1):
        if name.startswith("left "):
            right = names.index(name.replace("left", "right")) + 1
            for offset in (0, HIDDEN_OFFSET):
                table[offset + left], table[offset + right] = offset + right, offset + left
    return table
