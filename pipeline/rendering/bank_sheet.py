"""The contact sheet of a bank."""

from collections import defaultdict
from pathlib import Path

from bank.reader import Bank
from pipeline.common.sheets import sample_evenly, save_sheet

TILE_SIDE = 136


def save_bank_sheet(path: Path, bank: Bank, max_count: int = 88) -> None:
    """Draw up to `max_count` cut-outs, shared equally between the classes so that rare ones appear."""
    indices_by_class = defaultdict(list)
    for index, label in enumerate(bank.labels):
        indices_by_class[label].append(index)
    groups = sorted(indices_by_class.values(), key=len, reverse=True)
    shown: list[int] = []
    while groups:  # the smallest class first, so that its unused quota goes to the larger ones
        quota = (max_count - len(shown)) // len(groups)
        indices = groups.pop()
        shown = [indices[position] for position in sample_evenly(len(indices), quota)] + shown
    tiles = [(bank.cutouts[index], f"{bank.labels[index]} {bank.scores[index]:.2f}") for index in shown]
    save_sheet(path, f"{len(shown)} of {len(bank):,} cut-outs, with class and score", tiles, TILE_SIDE)
