import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from transformers import DetrForObjectDetection, Dinov2WithRegistersConfig, Dinov2WithRegistersModel, SamModel

from bank import Bank
from bank.errors import InputError
from bank.storage.digests import hash_pixels
from doan.images import read_image
from doan.runtime.hardware import Hardware
from pipeline.common.param_types import SAM_BASE
from pipeline.models.detectors.detr import Detr
from pipeline.models.detectors.yolo import YoloSeg
from pipeline.models.dinov2 import Dinov2
from pipeline.models.hub_models import normalise_images
from pipeline.models.sam.loading import load_sam
from pipeline.models.sam.predictor import Prompt, TiledSam, decode_masks
from pipeline.models.weights import fetch_weights
from pipeline.stages.segment.params import SegmentParams
from tests.support import ROOT, make_image, pin_file


@pytest.fixture(scope="module")
def sam():
    return load_sam(fetch_weights(SAM_BASE))


def test_real_models_cut_the_pedestrians_out_of_a_street_photograph(checkout, tiny_data):
    bank = Bank.open(checkout / "artifacts" / "bank.h5")
    photo = read_image(tiny_data / "photos" / "bus.png")
    people = [occluder for occluder in bank if occluder.label == "person"]
    assert len(people) >= 2
    for person in people:
        alpha = person.rgba[..., 3]
        assert 0.35 < (alpha > 127).mean() < 0.8
        assert ((alpha > 0) & (alpha < 255)).any()
        assert not person.rgba[alpha == 0].any()
        errors = cv2.matchTemplate(photo, person.rgba[..., :3].copy(), cv2.TM_SQDIFF, mask=(alpha > 0).astype("u1"))
        assert errors.min() / alpha.size < 1  # its pixels are the photograph's
        assert (person.source.name, person.score > 0.9) == ("bus.png", True)
    assert bank.origins[0].models["sam"]["sha256"] == fetch_weights(SAM_BASE).sha256


@torch.no_grad()
def test_detr_with_folded_norms_equals_the_transformers_implementation():
    weights, pixels = fetch_weights(SegmentParams().detr), normalise_images(make_image(0, (128, 160))[None], "cpu")
    model = Detr(weights, Hardware.choose("cpu", "fp32"), None).model
    reference = DetrForObjectDetection.from_pretrained(weights.path.parent).eval()
    assert not any("running_var" in name for name in model.state_dict())
    actual, expected = model(pixels), reference(pixels)
    for name in ("logits", "pred_boxes"):
        torch.testing.assert_close(actual[name], expected[name], atol=2e-3, rtol=0)


def test_tiles_of_any_shape_get_their_own_masks():
    rng, prompts = np.random.default_rng(0), []
    for index in range(14):  # more than a batch, with equal and unequal widths and numbers of points
        height, width = rng.integers(80, 200, 2).tolist() if index % 2 else (90, 90)
        x, y = rng.uniform(0.3, 0.7, 2)
        expected_mask = np.zeros((height, width), np.uint8)
        cv2.ellipse(expected_mask, (int(x * width), int(y * height)), (width // 4, height // 4), 0, 0, 360, 1, -1)
        image = np.where(expected_mask[..., None], (220, 40, 30), (90, 140, 200)).astype(np.uint8)
        prompts.append(
            (expected_mask > 0, Prompt(image, (x - 0.25, y - 0.25, x + 0.25, y + 0.25), ((x, y),) * (index % 3)))
        )
    results = list(TiledSam(fetch_weights(SAM_BASE), Hardware.choose(), 224)(prompts))
    for (expected_mask, _), (key, masks) in zip(prompts, results, strict=True):
        mask = masks.resize_logits(expected_mask.shape)[0] > 0
        assert key is expected_mask
        assert (mask & expected_mask).sum() / (mask | expected_mask).sum() > 0.9


@torch.no_grad()
def test_renamed_weights_and_batched_decoding_equal_the_transformers_implementation(sam):
    weights = fetch_weights(SAM_BASE)
    reference = SamModel.from_pretrained(weights.path.parent).eval()
    for layer in reference.mask_decoder.transformer.layers.modules():
        if isinstance(layer, torch.nn.LayerNorm):
            layer.eps = 1e-5  # Meta's value, which transformers changed
    torch.manual_seed(0)
    tokens = torch.randn(2, 64, 64, 768)
    corner = tokens[:1, :28, :28]  # four attention windows
    for index in (0, 2):  # a windowed block and a global one
        expected = reference.vision_encoder.layers[index](corner)
        torch.testing.assert_close(sam.image_encoder.blocks[index](corner), expected, atol=1e-3, rtol=1e-3)
    embeddings = sam.image_encoder.neck(tokens.permute(0, 3, 1, 2))
    torch.testing.assert_close(embeddings, reference.vision_encoder.neck(tokens), atol=1e-3, rtol=1e-3)
    boxes = torch.tensor([[100.0, 200, 500, 900], [600, 0, 700, 300]])
    points, no_mask = sam.prompt_encoder(None, boxes, None)
    masks, predicted_ious = decode_masks(
        sam.mask_decoder, embeddings + no_mask, sam.prompt_encoder.get_dense_pe(), points
    )
    expected = reference(image_embeddings=embeddings, input_boxes=boxes[:, None])
    torch.testing.assert_close(masks[:, 1:], expected.pred_masks[:, 0], atol=0.02, rtol=0.01)
    torch.testing.assert_close(predicted_ious[:, 1:], expected.iou_scores[:, 0], atol=1e-3, rtol=1e-3)


def test_a_checkpoint_in_metas_format_loads_and_anything_else_is_refused(tmp_path, sam):
    state = sam.state_dict()
    torch.save(state, tmp_path / "sam_vit_b.pth")
    torch.testing.assert_close(load_sam(fetch_weights(pin_file(tmp_path / "sam_vit_b.pth"))).state_dict(), state)
    torch.save({"path": Path()}, tmp_path / "other.pth")
    with pytest.raises(InputError, match="not segment-anything weights"):
        load_sam(fetch_weights(pin_file(tmp_path / "other.pth")))


@pytest.mark.parametrize("size", [(300, 701), (128, 64)])
def test_yolo_masks_align_with_their_boxes_in_photographs_and_crops(yolo_weights, size):
    before = (Image.open, torch.save, torch.get_num_threads())
    detections = YoloSeg(fetch_weights(yolo_weights), Hardware.choose("cpu"), None)(make_image(0, size))
    assert (Image.open, torch.save, torch.get_num_threads()) == before
    assert detections
    for detection in detections:
        assert (detection.label, detection.mask.shape) == ("person", size)
        x, y, width, height = cv2.boundingRect(detection.mask.astype(np.uint8))
        assert (x, y, x + width, y + height) == pytest.approx(detection.box, abs=1.5)


def test_yolo_refuses_weights_of_another_task_and_unsafe_pickles(tmp_path, pose_weights):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": Payload()}, tmp_path / "unsafe.pt")
    for spec in (pose_weights, pin_file(tmp_path / "unsafe.pt")):
        with pytest.raises(InputError, match="not Ultralytics segment weights"):
            YoloSeg(fetch_weights(spec), Hardware.choose("cpu"), None)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("refine", [False, True])
def test_yolo_builds_a_bank_that_names_its_weights_but_no_path(project, doan, yolo_weights, tiny_data, refine):
    Path("data/one").mkdir()
    Image.open(tiny_data / "all-photos" / "bus.jpg").resize((160, 200)).save("data/one/bus.png")
    settings = ["method=yolo", f"yolo={yolo_weights}", "photos=[one]", "classes=[person]", f"refine={refine}"]
    with pytest.MonkeyPatch.context() as patch:  # these boxes overlap everywhere
        patch.setattr("pipeline.stages.segment.boxes.MAX_OCCLUDED_FRACTION", 1)
        patch.setattr("pipeline.stages.segment.stage.SAM_TILE_HEIGHT", 128)
        detect = YoloSeg.__call__
        patch.setattr(YoloSeg, "__call__", lambda *arguments: detect(*arguments)[::5])
        doan("segment", *(f"--set=segment.{setting}" for setting in [*settings, "min_size=45"]))
    bank = Bank.open("artifacts/bank.h5")
    assert bank.origins[0].models["yolo"] == {"name": "yolo-seg.pt", "sha256": yolo_weights.rpartition("@")[2]}
    assert ("sam" in bank.origins[0].models) == refine
    assert all((occluder.rgba[..., 3] > 0).all() for occluder in bank) != refine
    assert str(project.parents[1]).encode() not in Path("artifacts/bank.h5").read_bytes()


def test_a_bank_from_a_dataset_takes_only_its_training_crops(project, doan, real_data):
    for split, selection in (
        ("bounding_box_train", np.s_[::400]),
        ("query", np.s_[:2]),
        ("bounding_box_test", np.s_[:2]),
    ):
        Path("data/crops", split).mkdir(parents=True)
        for path in sorted((real_data / "walkers" / split).iterdir())[selection]:
            shutil.copyfile(path, Path("data/crops", split, path.name))
    doan("segment", "--set", "segment.photos=[crops]", "--set", "segment.licence=CC BY-NC-SA 4.0")
    bank = Bank.open("artifacts/bank.h5")
    assert bank.labels.count("person") >= 3
    training_digests = {hash_pixels(read_image(path)) for path in Path("data/crops/bounding_box_train").iterdir()}
    assert {source.sha256 for source in bank.sources} <= training_digests
    assert {source.name for source in bank.sources} == {"dataset image"}
    assert json.loads(doan("bank", "info", bank.path, "--json"))["origins"][0]["licence"] == "CC BY-NC-SA 4.0"


def test_an_unreadable_photograph_stops_segment_before_any_model_loads(project, doan):
    Path("data/bad").mkdir()
    shutil.copy(ROOT / "README.md", "data/bad/street.jpg")
    message = doan("segment", "--set", "segment.photos=[bad]", "--set", "segment.detr=absent.pt", ok=False)
    assert "street.jpg: empty, or not an image" in message
    assert not Path("artifacts").exists()


def test_dinov2_weights_with_registers_are_refused_by_the_parser(tmp_path):
    config = Dinov2WithRegistersConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32)
    Dinov2WithRegistersModel(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="register tokens"):
        Dinov2(fetch_weights(pin_file(tmp_path / "model.safetensors")), Hardware.choose("cpu"))
