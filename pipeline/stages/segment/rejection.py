"""The reasons for which a detection does not become an occluder."""

from typing import Literal


class RejectedDetectionError(Exception):
    """The detection would make a poor occluder. The stage counts each `reason`."""

    def __init__(self, reason: Literal["tiny", "hidden", "fragment", "duplicate"]) -> None:
        super().__init__(reason)
        self.reason = reason
