"""Place occluders over each training image, and fuse their masks with its labels: Y * (1 - M)."""

import numpy as np
from tqdm import tqdm

from bank.placer import Placer
from bank.reader import Bank
from bank.storage.hdf5 import get_text
from pipeline.common import paths
from pipeline.formats import parsing
from pipeline.formats.images import ImageSet
from pipeline.formats.occlusions import FORMAT, create_fused_labels, make_empty_placements, open_optional_bank
from pipeline.stages.fuse.crowds import write_crowds
from pipeline.stages.fuse.params import FuseParams
from pipeline.stages.fuse.sheet import save_occlusion_sheet

RANDOM_STREAM = 1  # separates these random numbers from those of other stages with the same seed


def run(params: FuseParams) -> None:
    dataset = ImageSet(paths.DATASET)
    parsing_file = parsing.FORMAT.open(paths.PARSING)
    parsing.FORMAT.require_inputs(parsing_file, dataset=dataset.digest)
    bank = open_optional_bank(params.bank)
    placer = None
    if bank is not None:
        bank.verify()
        placer = Placer(bank, params, _select_training_cutouts(bank, params.held_out))

    labels = parsing_file["labels"]  # (N, h, w)
    slot_count = params.placements if placer else 1
    placements = make_empty_placements((len(dataset), slot_count))
    input_digests = {
        "dataset": dataset.digest,
        "parsing": get_text(parsing_file, "digest"),
        "bank": bank.digest if bank else "",
    }
    with FORMAT.create(paths.OCCLUSIONS, input_digests) as file:
        fused_labels = create_fused_labels(file, "labels", (*placements.shape, *labels.shape[1:]))
        for index in tqdm(range(len(dataset)), "fuse", unit="image", mininterval=2):
            rng = np.random.default_rng([params.seed, index, RANDOM_STREAM])
            image_labels = np.repeat(labels[index][None], slot_count, 0)  # (P, h, w)
            for slot, slot_labels in enumerate(image_labels):
                if placer and (drawn := placer.draw(slot_labels > 0, rng)):
                    placements[index, slot], occluder_mask = drawn
                    slot_labels *= ~occluder_mask
            fused_labels[index] = image_labels
        file["placements"] = placements
        if params.crowd_placements:
            crowd_count = write_crowds(file, labels, dataset.identity_labels, params)
            print(f"Placed {crowd_count:,} training people in front of and behind others")

    if bank is None:
        print("No bank is named, so none of its occluders were placed")
    else:
        placed_count = np.count_nonzero(placements["occluder"] >= 0)
        print(f"Placed {placed_count:,} occluders from a bank of {len(bank):,} over {len(dataset):,} images")
    save_occlusion_sheet(dataset, labels, bank)


def _select_training_cutouts(bank: Bank, held_out_share: float) -> np.ndarray:
    """A bool mask of the cut-outs that training may paste. Whole photographs are held out, in order of digest."""
    digests = np.array([source.sha256 for source in bank.sources])
    sorted_digests = np.unique(digests)
    training_digests = sorted_digests[int(held_out_share * len(sorted_digests)) :]
    return np.isin(digests, training_digests)[bank.source_indices]
