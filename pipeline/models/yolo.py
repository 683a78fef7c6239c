"""The only module that imports ultralytics, which by default uses the network and unpickles without restriction."""

import os
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from bank.errors import InputError
from doan.runtime.hardware import Hardware
from pipeline.models.weights import Weights, get_cache_directory

_TASK_SUFFIXES = {"segment": "seg", "pose": "pose"}  # in the names of Ultralytics' weights files


class Yolo:
    """An Ultralytics model for `task`, which is "segment" or "pose"."""

    def __init__(self, weights: Weights, task: str, hardware: Hardware) -> None:
        self._hardware = hardware
        self._thread_count = torch.get_num_threads()
        model_class = _import_model_class()
        wrong_weights_error = InputError(
            f"{weights.path}: not Ultralytics {task} weights. Name a yolo*-{_TASK_SUFFIXES[task]}.pt file."
        )
        try:
            self.model = model_class(weights.path.absolute())
        except Exception as error:  # unpickling can raise any exception
            raise wrong_weights_error from error
        if self.model.task != task:
            raise wrong_weights_error

        # Autocast is enabled again for each forward pass, because on a GPU the first prediction runs two.
        layers = self.model.model.model
        use_autocast = hardware.dtype != torch.float32
        layers[0].register_forward_pre_hook(lambda *_: torch.set_autocast_enabled(hardware.device.type, use_autocast))
        layers[-1].register_forward_pre_hook(_disable_autocast)

    def __call__(self, images: Sequence[np.ndarray], size: tuple[int, int], **options: Any) -> list[Any]:
        """One `Results` for each RGB image. The fixed input `size` makes a result independent of its batch."""
        bgr_images = [cv2.cvtColor(image, cv2.COLOR_RGB2BGR) for image in images]
        with self._hardware.autocast():
            results: list[Any] = self.model.predict(
                bgr_images, imgsz=size, device=self._hardware.device, rect=False, verbose=False, **options
            )
        torch.set_num_threads(self._thread_count)  # the first prediction lowers it
        return results


def _import_model_class() -> Any:
    """Import `ultralytics.YOLO` in offline and restricted mode, and undo its patches of other libraries."""
    os.environ.update(
        YOLO_OFFLINE="1",
        YOLO_AUTOINSTALL="0",
        YOLO_VERBOSE="0",
        ULTRALYTICS_SAFE_LOAD="1",
        YOLO_CONFIG_DIR=str(get_cache_directory()),
    )
    original_functions = (Image.open, torch.save)
    from ultralytics import YOLO

    # Its replacement of Image.open tries to install a plug-in whenever a file is unreadable.
    Image.open, torch.save = original_functions
    return YOLO


def _disable_autocast(_: nn.Module, inputs: tuple[list[Tensor]]) -> list[Tensor]:
    """A pre-hook that runs the head in fp32, because 16 bits cannot represent a coordinate to the pixel."""
    (feature_maps,) = inputs
    torch.set_autocast_enabled(feature_maps[0].device.type, False)
    return [feature_map.float() for feature_map in feature_maps]
