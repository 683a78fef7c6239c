"""Inference: from person crops to part embeddings."""

from collections.abc import Collection, Iterable, Iterator
from itertools import batched
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple, Self, overload

import numpy as np
import torch
from numpy.typing import ArrayLike

from bank.errors import InputError
from doan.images import ImageSource, as_rgb, resize
from doan.model.checkpoint import load_model
from doan.model.config import LABEL_STRIDE
from doan.model.network import DOAN
from doan.retrieval import Embeddings
from doan.runtime.hardware import Hardware
from doan.runtime.precision import Precision

Images = ImageSource | Iterable[ImageSource]
CPU_BATCH_SIZE, GPU_BATCH_SIZE = 16, 64  # a larger batch is slower on a CPU
MIN_BOX_SIDE = 2  # pixels inside the frame
BOX_FORMAT = "left, top, right and bottom, in pixels"


class MappedEmbeddings(NamedTuple):
    embeddings: np.ndarray
    visible: np.ndarray
    maps: np.ndarray  # float32 (N, K+1, H/4, W/4): each pixel's probability of the background and of each part


class Embedder:
    """A trained model, ready for inference. Moves `model` to the device and casts its weights in place."""

    def __init__(self, model: DOAN, hardware: Hardware) -> None:
        self.model, self.hardware = model.to(hardware.device).eval(), hardware
        model.backbone.optimize_for_device(hardware)
        hardware.cast_weights(model.backbone)
        self.embedding_shape = (
            model.part_count + 1,
            model.backbone.channels[-1],
        )  # (K+1, D), of one image's embeddings

    @classmethod
    def load(cls, path: str | PathLike[str], device: str = "auto", precision: Precision = "auto") -> Self:
        """Load a `model.safetensors`. It needs no other file and no download."""
        return cls(load_model(Path(path)), Hardware.choose(device, precision))

    @overload
    def __call__(
        self, images: Images, boxes: ArrayLike | None = None, *, maps: Literal[False] = False, batch_size: int = 0
    ) -> Embeddings: ...

    @overload
    def __call__(
        self, images: Images, boxes: ArrayLike | None = None, *, maps: Literal[True], batch_size: int = 0
    ) -> MappedEmbeddings: ...

    def __call__(
        self, images: Images, boxes: ArrayLike | None = None, *, maps: bool = False, batch_size: int = 0
    ) -> Embeddings | MappedEmbeddings:
        """Embed one or many crops of any size: paths, Pillow images, or RGB uint8 arrays (H, W, 3).

        With `boxes` (N, 4), given as left, top, right and bottom in pixels, `images` is the frame to crop them from.
        A box with under 2x2 pixels inside the frame gives a row of zeros with no visible part.
        A `batch_size` of 0 means 16 on a CPU and 64 on a GPU.
        """
        result_type = MappedEmbeddings if maps else Embeddings
        return result_type(**self.compute_outputs(result_type._fields, images, boxes, batch_size))

    def estimate_visibility(self, images: Images, boxes: ArrayLike | None = None) -> np.ndarray:
        """The visible fraction of each person, as float32 (N) from 0 to 1. It is 0 for an empty box."""
        return self.compute_outputs(["visibility"], images, boxes)["visibility"]

    def compute_outputs(
        self, names: Collection[str], images: Images, boxes: ArrayLike | None = None, batch_size: int = 0
    ) -> dict[str, np.ndarray]:
        """Compute any of `embeddings`, `visible`, `maps` and `visibility` in one pass over the images."""
        if boxes is None:
            return self._run_batches(names, _iterate_crops(images), batch_size)
        crops = _crop_boxes(as_rgb(images), boxes)
        rows = [row for row, crop in enumerate(crops) if min(crop.shape[:2]) >= MIN_BOX_SIDE]
        outputs = self._make_empty_outputs(names, len(crops))
        for name, values in self._run_batches(names, (crops[row] for row in rows), batch_size).items():
            outputs[name][rows] = values
        return outputs

    def _run_batches(
        self, names: Collection[str], crops: Iterable[np.ndarray], batch_size: int
    ) -> dict[str, np.ndarray]:
        batch_size = batch_size or (CPU_BATCH_SIZE if self.hardware.device.type == "cpu" else GPU_BATCH_SIZE)
        resized_crops = (resize(crop, self.model.config.size) for crop in crops)
        results = [self._make_empty_outputs(names, 0)]
        results += (self._run_batch(names, np.stack(batch)) for batch in batched(resized_crops, max(1, batch_size)))
        outputs = {name: np.concatenate([result[name] for result in results]) for name in names}
        if not all(np.isfinite(values.sum()) for values in outputs.values()):
            raise InputError("Some embeddings are not finite. Embed in fp32, or train with a lower learning rate.")
        return outputs

    @torch.inference_mode()
    def _run_batch(self, names: Collection[str], batch: np.ndarray) -> dict[str, np.ndarray]:
        with self.hardware.autocast():
            result = self.model.embed(torch.from_numpy(batch).to(self.hardware.device))
        tensors = result._asdict()
        if "maps" in names:
            tensors["maps"] = result.part_logits.float().softmax(1)
        return {name: tensors[name].cpu().numpy() for name in names}

    def _make_empty_outputs(self, names: Collection[str], count: int) -> dict[str, np.ndarray]:
        """The outputs of `count` empty boxes: no visible part, and maps that are all background."""
        map_size = [side // LABEL_STRIDE for side in self.model.config.size]
        shapes = {
            "embeddings": self.embedding_shape,
            "visible": self.embedding_shape[:1],
            "maps": (self.embedding_shape[0], *map_size),
            "visibility": (),
        }
        outputs = {name: np.zeros((count, *shapes[name]), bool if name == "visible" else np.float32) for name in names}
        if "maps" in outputs:
            outputs["maps"][:, 0] = 1
        return outputs


def _iterate_crops(images: Images) -> Iterator[np.ndarray]:
    is_one_image = isinstance(images, str) or (isinstance(images, np.ndarray) and images.ndim != 4)
    if isinstance(images, Iterable) and not is_one_image:
        yield from map(as_rgb, images)
    else:
        yield as_rgb(images)


def _crop_boxes(frame: np.ndarray, boxes: ArrayLike) -> list[np.ndarray]:
    """A view of `frame` for each box, after clipping. A view may have no pixels."""
    invalid_boxes = InputError(f"Give boxes as (N, 4) finite numbers: {BOX_FORMAT}.")
    try:
        coordinates = np.asarray(boxes, float)
    except (TypeError, ValueError) as error:
        raise invalid_boxes from error
    if coordinates.size and (coordinates.shape[1:] != (4,) or not np.isfinite(coordinates).all()):
        raise invalid_boxes
    height, width = frame.shape[:2]
    crops = []
    for index, box in enumerate(coordinates.reshape(-1, 4)):
        left, top, right, bottom = box.clip(0, (width, height, width, height)).round().astype(int)
        if right < left or bottom < top:  # most likely left, top, width and height
            raise InputError(f"Box {index}, {box.tolist()}, has a negative size. Give boxes as {BOX_FORMAT}.")
        crops.append(frame[top:bottom, left:right])
    return crops
