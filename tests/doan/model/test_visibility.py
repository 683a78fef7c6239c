import numpy as np
import torch

from doan.model.visibility import compute_visible_fractions
from doan.parts import HIDDEN_OFFSET, UNLABELLED, make_mirror_table
from doan.training.losses import compute_parsing_loss, compute_visibility_loss


def test_the_loss_is_the_cross_entropy_of_every_labelled_pixel_against_its_cell():
    torch.manual_seed(0)
    logits, classes = torch.randn(3, 5, 2, 2), torch.randint(5, (3, 8, 8))
    labels = torch.tensor([0, 1, 2, HIDDEN_OFFSET + 1, HIDDEN_OFFSET + 2], dtype=torch.uint8)[classes]
    labels[2] = UNLABELLED
    full_size_logits = logits.repeat_interleave(4, 2).repeat_interleave(4, 3)
    expected = torch.nn.functional.cross_entropy(full_size_logits[:2], classes[:2])
    torch.testing.assert_close(compute_visibility_loss(logits, labels), expected)


def test_fractions_count_the_visible_cells_of_the_person_and_of_each_part():
    classes = torch.tensor([[[0, 1, 1, 1], [3, 2, 4, 0]]])  # three of part 1's four cells, and one of part 2's two
    logits = 50 * torch.nn.functional.one_hot(classes).permute(0, 3, 1, 2)
    np.testing.assert_allclose(compute_visible_fractions(logits), [[4 / 6, 3 / 4, 1 / 2]], atol=1e-6)


def test_a_hidden_part_is_background_for_parsing_and_is_mirrored_like_a_visible_one():
    logits, labels = torch.randn(1, 9, 1, 2), torch.tensor([[[2, HIDDEN_OFFSET + 2]]], dtype=torch.uint8)
    assert compute_parsing_loss(logits, labels, 0.1) == compute_parsing_loss(logits, torch.tensor([[[2, 0]]]), 0.1)
    assert make_mirror_table(8)[labels.numpy()].tolist() == [[[3, HIDDEN_OFFSET + 3]]]
