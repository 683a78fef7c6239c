import numpy as np

from pipeline.models.sam.predictor import MaskCandidates
from pipeline.stages.parse.pose import Scene, label_parts
from pipeline.stages.parse.skeleton import Skeleton, select_target

# Facing the camera, so the person's left is on the image's right: nose, eyes, ears, then shoulders to ankles.
KEYPOINTS = np.array(
    [(32, 12), (34, 10), (30, 10), (37, 11), (27, 11), (42, 26), (22, 26), (48, 46), (16, 46), (50, 64), (14, 64),
     (38, 66), (26, 66), (39, 92), (25, 92), (39, 116), (25, 116)], float
)  # fmt: skip


def make_skeleton(right=0, down=0, hidden=(), score=0.9):
    confidence = np.ones(17)
    confidence[list(hidden)] = 0.1
    return Skeleton(
        KEYPOINTS + np.array([right, down]), confidence, np.array([10, 2, 54, 126]) + (right, down) * 2, score
    )


def label_scene(target, others=(), parts=8):
    full_masks = MaskCandidates(np.ones((4, 8, 4), np.float32), np.ones(4))
    return label_parts(Scene(np.zeros((128, 64, 3), np.uint8), target, list(others)), full_masks, parts)


def test_limbs_get_their_own_side_and_part():
    points = ([10, 46, 46, 45, 92, 92, 121, 121], [32, 48, 16, 32, 39, 25, 39, 25])
    assert label_scene(make_skeleton())[points].tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    points = ([10, 32, 34, 50, 60, 92, 121], [32, 32, 45, 32, 50, 39, 39])
    assert label_scene(make_skeleton(), parts=5)[points].tolist() == [1, 2, 2, 3, 3, 4, 5]


def test_hidden_limbs_and_other_people_are_background_even_inside_the_silhouette():
    upper_body = label_scene(make_skeleton(hidden=range(13, 17)))
    assert upper_body[:66].any()
    assert not upper_body[90:].any()
    assert label_scene(make_skeleton())[80, 52]
    assert not label_scene(make_skeleton(), [make_skeleton(right=22, down=35)])[80, 52]


def test_the_target_is_the_person_whose_head_is_nearest_the_top_centre():
    target, crowd = make_skeleton(right=3, score=0.6), [make_skeleton(right=-24), make_skeleton(down=40)]
    assert select_target([crowd[0], target, crowd[1]])[0] is target
