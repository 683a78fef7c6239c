"""Packed image sets and altered copies of images."""

import io

import numpy as np
from PIL import Image

from bank.storage.digests import hash_pixels
from bank.storage.hdf5 import encode_texts
from bank.storage.ragged import write_images
from bank.thumbnails import make_thumbnail
from pipeline.formats.images import FORMAT, ImageSet


def pack_images(path, images, identities=None, query_count=0, frames=(), tracks=None, **attributes):
    """An ImageSet with no cameras, whose images are named by their index."""
    with FORMAT.create(path, {}) as file:
        write_images(file, images)
        file.attrs.update({"queries": query_count, **attributes})
        file["names"] = encode_texts(f"{index}.png" for index in range(len(images)))
        file["people"] = np.arange(len(images)) if identities is None else identities
        file["cameras"] = np.where(np.arange(len(images)) < query_count, -2, -1)
        file["tracks"] = np.full(len(images), -1) if tracks is None else tracks
        for prefix, members in (("", images), ("frame_", frames)):
            file[f"{prefix}sha256"] = encode_texts(map(hash_pixels, members))
            thumbnails = np.array([make_thumbnail(image) for image in members], np.uint8)
            file[f"{prefix}thumbnails"] = thumbnails.reshape(-1, 8, 8, 3)
    return ImageSet(path)


def recompress(image, quality=80, scale=1.0):
    size = (round(image.shape[1] * scale), round(image.shape[0] * scale))
    Image.fromarray(image).resize(size).save(encoded := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(encoded))


def make_dark_image(seed):
    return np.random.default_rng(seed).integers(4, size=(128, 64, 3), dtype=np.uint8)
