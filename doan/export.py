"""Export of a trained model to one ONNX file."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bank.errors import InputError
from bank.storage.atomic import write_atomically
from doan.images import resize
from doan.model.network import DOAN

OPSET = 18
BATCH_SIZES = (1, 2, 7)
TOLERANCE = 1e-3  # on the distance between two unit embeddings


class _EmbeddingModule(nn.Module):
    def __init__(self, model: DOAN) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.embed(images)[:2]


@torch.no_grad()
def export_onnx(model: DOAN, path: Path) -> float:
    """Write a graph from uint8 `images` (B, H, W, 3) to `embeddings` and `visible`.

    The file appears only if ONNX Runtime agrees with torch. Returns the largest distance between their embeddings.
    """
    module, rng = _EmbeddingModule(model).eval(), np.random.default_rng(0)
    noise = rng.integers(256, size=(max(BATCH_SIZES), 8, 4, 3), dtype=np.uint8)
    images = torch.from_numpy(np.stack([resize(image, model.config.size) for image in noise]))
    try:
        with _suppress_exporter_warnings():
            program = torch.onnx.export(
                module,
                (images[:3],),
                input_names=["images"],
                output_names=["embeddings", "visible"],
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"torch cannot export the backbone {model.config.backbone}. Use doan.Embedder.") from error
    assert program is not None
    program.model.graph.metadata_props.clear()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine

    with write_atomically(path) as temporary:
        temporary.write_bytes(program.model_proto.SerializeToString())
        session, max_error = _create_session(temporary), 0.0
        for batch_size in BATCH_SIZES:
            embeddings, visible = session.run(None, {"images": images[:batch_size].numpy()})
            expected, expected_visible = (tensor.numpy() for tensor in module(images[:batch_size]))
            max_error = float(np.linalg.norm(embeddings - expected, axis=2).max(initial=max_error))
            if not (max_error <= TOLERANCE and np.array_equal(visible, expected_visible)):
                raise InputError(
                    f"{path}: not written, since ONNX Runtime disagrees with torch on a batch of {batch_size} (by "
                    f"{max_error:.2g}, or in visibility). Install the versions in constraints.txt, or use "
                    "doan.Embedder."
                )
    return max_error


def _create_session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; without it, ONNX Runtime sends telemetry
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """The exporter warns about its own internals, which a user cannot act on."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
