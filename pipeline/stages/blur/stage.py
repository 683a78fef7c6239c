"""Pre-render MotionBlur variants of each training image."""

from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from bank.storage.ragged import write_images
from doan.images import resize
from pipeline.common import paths
from pipeline.common.sheets import TILE_SIZE, sample_evenly, save_sheet
from pipeline.formats.blur import FORMAT, BlurVariants
from pipeline.formats.images import ImageSet
from pipeline.stages.blur.params import BlurParams

RANDOM_STREAM = 2  # keeps these random numbers apart from those of other stages with the same seed


def run(params: BlurParams) -> None:
    dataset = ImageSet(paths.DATASET)
    corners = np.empty((len(dataset), params.variants, 2), "<i4")

    def render_patches() -> Iterator[np.ndarray]:
        for index, image in enumerate(tqdm(dataset.images, "blur", unit="image", mininterval=2)):
            rng = np.random.default_rng([params.seed, index, RANDOM_STREAM])
            for variant in range(params.variants):
                patch = params.render_trail(image, params.sample_trail(image.shape[:2], rng))
                corners[index, variant] = patch.top, patch.left
                yield patch.pixels

    with FORMAT.create(paths.BLUR, {"dataset": dataset.digest}) as file:
        write_images(file, render_patches())
        file["corners"] = corners

    print(f"Rendered {params.variants} variants of each of {len(dataset):,} images")
    variants, tiles = BlurVariants(FORMAT.open(paths.BLUR)), []
    for index in sample_evenly(len(dataset), 40):
        image = dataset.images[index]
        pair = [resize(image, TILE_SIZE), resize(variants.get_patch(index, 0).paste_onto(image), TILE_SIZE)]
        tiles.append((np.hstack(pair), dataset.names[index]))
    save_sheet(paths.REPORTS / "blur.png", "Sharp images, and one MotionBlur variant of each", tiles)
