"""From COCO keypoints to body parts: each limb is a capsule around its bone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.stages.parse.refinement import WORKING_SIZE

MIN_KEYPOINT_CONFIDENCE = 0.5  # for a keypoint to count as visible
FACE = slice(0, 5)
# The index of each left keypoint. The right one is the next index.
SHOULDER, ELBOW, WRIST, HIP, KNEE, ANKLE = 5, 7, 9, 11, 13, 15
# Bones end before the collar and the hem, where hair and coats make the skeleton unreliable.
CHEST, RIBS, WAIST, THIGH = 0.4, 0.6, 0.7, 1.3  # fractions of the way from the shoulders to the hips
UPPER_ARM_START = 0.5  # fraction of the way from the shoulder to the elbow
# Capsule radii, in body heights.
HEAD_RADIUS, TORSO_RADIUS, UPPER_ARM_RADIUS, FOREARM_RADIUS = 0.1, 0.06, 0.035, 0.03
THIGH_RADIUS, SHIN_RADIUS, FOOT_RADIUS = 0.055, 0.04, 0.07
HEAD_DEPTH = 0.08  # of the centre of the head below the top of a person, in body heights
SCORE_WEIGHT = 0.2  # in choosing the target: the distance, in crop sizes, that a detection score of 1 offsets

_PIXEL_GRID = np.meshgrid(np.arange(WORKING_SIZE[1]), np.arange(WORKING_SIZE[0]))
_PIXEL_CENTRES = np.stack(_PIXEL_GRID, 2).astype(np.float32) + 0.5  # (*WORKING_SIZE, 2), as (x, y)


class Bone(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    radius: float  # in body heights
    labels: dict[int, int]  # its part label for each K


@dataclass(frozen=True)
class Skeleton:
    """One person in a crop of WORKING_SIZE. Coordinates are (x, y) in pixels."""

    keypoints: np.ndarray  # (17, 2)
    confidences: np.ndarray  # (17)
    box: np.ndarray  # left, top, right, bottom
    score: float

    @property
    def is_visible(self) -> np.ndarray:
        """bool (17), for each keypoint."""
        return self.confidences >= MIN_KEYPOINT_CONFIDENCE

    @property
    def body_height(self) -> float:
        """The height of the whole body in pixels, even if the box contains only a part of it."""
        torso_length = np.linalg.norm(self.get_midpoint(SHOULDER) - self.get_midpoint(HIP))
        return max(float(self.box[3] - self.box[1]), 3 * float(torso_length), 1.0)

    @property
    def head_centre(self) -> np.ndarray:
        if self.is_visible[FACE].any():
            weights = self.confidences[FACE]
            return weights @ self.keypoints[FACE] / weights.sum()
        return np.array([self.get_midpoint(SHOULDER)[0], self.box[1] + HEAD_DEPTH * self.body_height])

    def get_midpoint(self, left_index: int) -> np.ndarray:
        """The point between a left keypoint and its right counterpart."""
        return self.keypoints[left_index : left_index + 2].mean(0)

    def list_visible_bones(self) -> list[Bone]:
        """The bones whose keypoints are all visible."""
        is_visible = self.is_visible
        bones = []
        if is_visible[FACE].any() or is_visible[SHOULDER : SHOULDER + 2].any():
            body_axis = np.array([0, self.body_height])
            crown = self.head_centre - 0.03 * body_axis
            chin = self.head_centre + 0.05 * body_axis
            bones.append(Bone(crown, chin, HEAD_RADIUS, {5: 1, 8: 1}))
        for side in (0, 1):
            for left_indices, bone in self._list_side_bones(side):
                if all(is_visible[index + side] for index in left_indices):
                    bones.append(bone)
        return bones

    def _list_side_bones(self, side: int) -> list[tuple[tuple[int, ...], Bone]]:
        """The bones of the left (0) or right (1) side, each with the keypoints that must be visible for it."""
        shoulder, elbow, wrist, hip, knee, ankle = self.keypoints[SHOULDER + side :: 2]
        # Each half of the torso runs between the spine and the keypoints of its side.
        torso_top = 0.6 * shoulder + 0.4 * self.get_midpoint(SHOULDER)
        torso_bottom = 0.6 * hip + 0.4 * self.get_midpoint(HIP)
        torso_axis = torso_bottom - torso_top
        chest, ribs, waist, thigh = (torso_top + fraction * torso_axis for fraction in (CHEST, RIBS, WAIST, THIGH))
        upper_arm = shoulder + UPPER_ARM_START * (elbow - shoulder)
        hand = wrist + 0.3 * (wrist - elbow)
        shin_axis = ankle - knee
        leg_labels = {5: 4, 8: 5 + side}
        return [
            ((SHOULDER,), Bone(chest, chest, TORSO_RADIUS, {5: 2, 8: 4})),
            ((HIP,), Bone(ribs, waist, TORSO_RADIUS, {5: 3, 8: 4})),
            ((SHOULDER, ELBOW), Bone(upper_arm, elbow, UPPER_ARM_RADIUS, {5: 2, 8: 2 + side})),
            ((ELBOW, WRIST), Bone(elbow, hand, FOREARM_RADIUS, {5: 3, 8: 2 + side})),
            ((HIP,), Bone(thigh, thigh, TORSO_RADIUS, leg_labels)),
            ((HIP, KNEE), Bone(hip + thigh - torso_bottom, knee, THIGH_RADIUS, leg_labels)),
            ((KNEE, ANKLE), Bone(knee, ankle - 0.25 * shin_axis, SHIN_RADIUS, leg_labels)),
            ((ANKLE,), Bone(ankle + 0.05 * shin_axis, ankle + 0.2 * shin_axis, FOOT_RADIUS, {5: 5, 8: 7 + side})),
        ]

    def compute_part_distances(self, part_count: int) -> np.ndarray:
        """The signed distance (K, *WORKING_SIZE) of each pixel from each part, in body heights; negative inside."""
        distances = np.full((part_count, *WORKING_SIZE), np.inf, np.float32)
        for bone in self.list_visible_bones():
            axis = (bone.end - bone.start).astype(np.float32)
            from_start = _PIXEL_CENTRES - bone.start.astype(np.float32)
            fraction_along = np.clip(from_start @ axis / max(axis @ axis, 1e-6), 0, 1)
            from_bone = from_start - fraction_along[..., None] * axis
            bone_distances = np.hypot(from_bone[..., 0], from_bone[..., 1]) / self.body_height - bone.radius
            part_distances = distances[bone.labels[part_count] - 1]
            np.minimum(part_distances, bone_distances, out=part_distances)
        return distances


def select_target(people: list[Skeleton]) -> tuple[Skeleton, list[Skeleton]]:
    """The person that the crop is of, and the other people.

    A crop is fitted to its person, so the target is the one whose head is nearest the top centre. A low detection
    score adds to the distance, so that an uncertain detection does not win by a few pixels.
    """
    height, width = WORKING_SIZE
    expected_head = np.array([width / 2, HEAD_DEPTH * height])

    def compute_cost(person: Skeleton) -> np.floating:
        return np.linalg.norm((person.head_centre - expected_head) / (width, height)) - SCORE_WEIGHT * person.score

    target, *others = sorted(people, key=compute_cost)
    return target, others
