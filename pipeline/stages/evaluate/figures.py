"""The paper's three figures, drawn from one test set: part attention, recovered images and rankings."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from bank.paste import paste
from bank.placer import Placer, PlacerConfig, make_default_silhouette
from bank.reader import Bank
from doan.evaluation.metrics import find_matches
from doan.images import resize
from doan.parts import get_slot_names
from doan.retrieval import PartDistance
from pipeline.common.sheets import sample_evenly
from pipeline.rendering.pages import TILE_SIZE, encode_data_url
from pipeline.stages.evaluate.evaluator import Evaluator

RESULT_COUNT, EXAMPLE_COUNT = 10, 4
GREY = 170


class Tile(NamedTuple):
    image_url: str
    caption: str
    kind: str = ""  # "right", "wrong" or "hidden"
    name: str = ""
    hidden_parts: Sequence[str] = ()


class Strip(NamedTuple):
    """One row of a figure."""

    title: str
    tiles: list[Tile]


def draw_attention(evaluator: Evaluator) -> list[Strip]:
    """Queries from the most occluded to the least, each followed by the mask of every part."""
    test, visible = evaluator.test, evaluator.query.visible
    order = np.argsort(evaluator.visibility[: test.queries], kind="stable")
    indices = order[sample_evenly(len(order), EXAMPLE_COUNT)]
    maps = evaluator.embedder([test.images[index] for index in indices], maps=True).maps
    slot_names = get_slot_names(evaluator.embedder.model.part_count)
    strips = []
    for index, masks in zip(indices, maps, strict=True):
        image = resize(test.images[index], TILE_SIZE)
        tiles = [Tile(encode_data_url(image), "query")]
        for part, mask, is_visible in zip(slot_names[1:], masks[1:], visible[index, 1:], strict=True):
            weight = cv2.resize(mask, TILE_SIZE[::-1])[..., None]
            image_url = encode_data_url((image * (0.2 + 0.4 * weight) + 100 * weight).astype(np.uint8))
            tiles.append(Tile(image_url, part) if is_visible else Tile(image_url, f"{part}: hidden", "hidden"))
        strips.append(Strip(test.names[index], tiles))
    return strips


@torch.inference_mode()
def draw_recoveries(evaluator: Evaluator, bank: Bank | None) -> list[Strip]:
    """Gallery images, each followed by an occluded version and by the decoder's reconstruction of that."""
    model, test, rng = evaluator.embedder.model, evaluator.test, np.random.default_rng(0)
    placer = Placer(bank, PlacerConfig(min_hidden=0.25)) if bank else None
    strips = []
    for gallery_index in sample_evenly(len(test) - test.queries, EXAMPLE_COUNT):
        index = test.queries + gallery_index
        clean = resize(test.images[index], model.config.size)
        if placer and (drawn := placer.draw(make_default_silhouette(), rng)):
            placement = drawn[0]
            occluded = paste(clean, placer.bank.cutouts[placement.occluder], placement)
        else:
            occluded = clean.copy()
            occluded[len(clean) * 3 // 5 :] = GREY
        with evaluator.embedder.hardware.autocast():
            outputs = model(torch.tensor(occluded[None], device=model.mean.device))
        normalised = outputs.recovered[0].permute(1, 2, 0)  # (H, W, 3)
        recovered = (normalised * model.std + model.mean).clamp(0, 255).byte().contiguous().cpu().numpy()
        images = {"clean": clean, "occluded": occluded, "recovered": recovered}
        tiles = [Tile(encode_data_url(image), caption) for caption, image in images.items()]
        strips.append(Strip(test.names[index], tiles))
    return strips


def draw_rankings(evaluator: Evaluator, positions: Sequence[int]) -> list[Strip]:
    """The first results of the queries at these `positions` of `evaluator.scores`."""
    scores = evaluator.scores
    query_indices = scores.queries[list(positions)]
    part_distance = PartDistance(*evaluator.gallery.drop_labels(), evaluator.embedder.hardware.device)
    distances = part_distance(*evaluator.query.drop_labels().select(query_indices))
    strips = []
    for position, query_index, row in zip(positions, query_indices, distances, strict=True):
        rank, precision = scores.first_match[position], 100 * scores.average_precision[position]
        title = f"First match at rank {rank}; average precision {precision:.0f}%"
        strips.append(Strip(title, _draw_results(evaluator, query_index, row)))
    return strips


def _draw_results(evaluator: Evaluator, query_index: int, distances: np.ndarray) -> list[Tile]:
    """The query and its nearest results, with the parts that were not compared in grey."""
    query, gallery, test = evaluator.query, evaluator.gallery, evaluator.test
    is_same_identity = gallery.identity_labels == query.identity_labels[query_index]
    is_ranked = ~is_same_identity
    is_ranked[find_matches(query, gallery, query_index, evaluator.copies)] = True
    order = np.lexsort((is_same_identity, distances))  # as in scoring, a tie counts against the match
    results = order[is_ranked[order]][:RESULT_COUNT]

    indices = [query_index, *(test.queries + results)]
    images = [test.images[index] for index in indices]
    maps = evaluator.embedder(images, maps=True).maps
    compared = query.visible[query_index] & np.vstack([query.visible[query_index], gallery.visible[results]])
    captions = ["query", *(f"{distance:.2f}" for distance in distances[results])]
    kinds = ["", *("right" if is_match else "wrong" for is_match in is_same_identity[results])]
    slot_names = np.array(get_slot_names(evaluator.embedder.model.part_count))
    return [
        Tile(
            image_url=encode_data_url(_grey_out_parts(images[column], maps[column], ~compared[column])),
            caption=captions[column],
            kind=kinds[column],
            name=test.names[index],
            hidden_parts=slot_names[~compared[column]].tolist(),
        )
        for column, index in enumerate(indices)
    ]


def _grey_out_parts(image: np.ndarray, maps: np.ndarray, is_hidden: np.ndarray) -> np.ndarray:
    """Fade the pixels whose most probable part in `maps` (K+1, h, w) is marked in `is_hidden` (K+1)."""
    opacity = 0.9 * cv2.resize(is_hidden[maps.argmax(0)].astype(np.float32), TILE_SIZE[::-1])[..., None]
    return (resize(image, TILE_SIZE) * (1 - opacity) + GREY * opacity).astype(np.uint8)
