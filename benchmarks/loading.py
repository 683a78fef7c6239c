"""Finished training batches at 256x128, and whole epochs from them."""

import contextlib
import os
import random
import statistics
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import cv2
import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision.transforms import RandomErasing
from torchvision.transforms import functional as TF

from bank.storage.ragged import write_images
from benchmarks.generated import BANK, CUTOUTS, IMAGES, IMAGES_PER_IDENTITY, LABELS, OCCLUDER_COUNT, write_files
from benchmarks.timing import Figures, compare_speeds, measure_seconds
from doan.data.config import AugmentConfig
from doan.images import read_image
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.parts import make_mirror_table
from doan.runtime.hardware import Hardware
from doan.training.batches import IdentityBatches, SampleKey
from doan.training.config import TrainingConfig
from doan.training.trainer import Trainer
from pipeline.common import paths
from pipeline.formats import images, parsing
from pipeline.stages.blur import stage as blur
from pipeline.stages.blur.params import BlurParams
from pipeline.stages.fuse import stage as fuse
from pipeline.stages.fuse.params import FuseParams
from pipeline.stages.train.samples import TrainingSamples

SIZE, BATCH_COUNT, OCCLUDED_DUKE_IMAGE_COUNT = (256, 128), 16, 15_618
SMALL_IMAGE_COUNT, LARGE_IMAGE_COUNT = 320, 4_000


def measure_loader() -> Figures:
    """With the paper's probabilities of each augmentation. The ratio is for one core."""
    threads, figures = (torch.get_num_threads(), cv2.getNumThreads()), []
    for count in (SMALL_IMAGE_COUNT, LARGE_IMAGE_COUNT):
        with _prepare_samples(count) as samples:
            batches = list(islice(IdentityBatches(samples.dataset.identity_labels, TrainingConfig()), BATCH_COUNT))
            ours, plain = (partial(_drain, make, batches) for make in (samples.__getitem__, PlainLoader()))
            torch.set_num_threads(1)
            cv2.setNumThreads(1)
            figures.append(compare_speeds(ours, plain, 64 * BATCH_COUNT, 7))
            torch.set_num_threads(threads[0])
            cv2.setNumThreads(threads[1])
            if count == LARGE_IMAGE_COUNT:
                workers = _measure_worker_rate(samples)
    return figures[1] | workers | {"small": figures[0]}


def _measure_worker_rate(samples: TrainingSamples) -> Figures:
    """The rate at which batches arrive from loader processes, once all of those have started."""
    workers = min(4, os.cpu_count() or 1)
    batches = iter(
        samples.make_loader(
            IdentityBatches(samples.dataset.identity_labels, TrainingConfig()), torch.device("cpu"), workers
        )
    )
    deque(islice(batches, BATCH_COUNT), 0)
    duration = measure_seconds(lambda: deque(islice(batches, 15 * BATCH_COUNT), 0))
    return {"workers": workers, "through_workers_per_second": 64 * 15 * BATCH_COUNT / duration}


def measure_epoch() -> Figures:
    """The paper's training on a set of Occluded-Duke's size, eager and compiled, from each run's second epoch."""
    hardware, figures = Hardware.choose(), {}
    if hardware.device.type != "cuda":
        return {"skipped": "needs CUDA"}
    with _prepare_samples(OCCLUDED_DUKE_IMAGE_COUNT) as samples:
        for name, config in (("eager", TrainingConfig()), ("compiled", TrainingConfig(compile=True))):
            batches = IdentityBatches(samples.dataset.identity_labels, config)
            model = DOAN(ModelConfig(), samples.part_count, int(samples.dataset.identity_labels.max()) + 1)
            trainer = Trainer(model, batches.steps_per_epoch, config, hardware)
            epochs = trainer.run(samples.make_loader(batches, hardware.device, None))
            first = measure_seconds(partial(next, epochs))
            with _sample_gpu_utilisation() as utilisation:
                second = measure_seconds(partial(next, epochs))
            figures[name] = {
                "per_second": 64 * batches.steps_per_epoch / second,
                "minutes_for_120_epochs": (first + 119 * second) / 60,
                "gpu_busy_percent": statistics.mean(utilisation) if utilisation else None,
            }
    return figures


@contextlib.contextmanager
def _sample_gpu_utilisation() -> Iterator[list[float]]:
    utilisation: list[float] = []
    gpu = f"--id=GPU-{torch.cuda.get_device_properties().uuid}"
    query = ["nvidia-smi", gpu, "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as sampler:
        try:
            yield utilisation
        finally:
            sampler.terminate()
        utilisation += (float(line) for line in sampler.communicate()[0].splitlines() if line.isdigit())  # or "[N/A]"


@contextlib.contextmanager
def _prepare_samples(count: int) -> Iterator[TrainingSamples]:
    """Ingest and parse need the `pipeline` extra, which a GPU machine may lack, so their files are written here."""
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        write_files(count)
        files = sorted(IMAGES.iterdir())
        with images.FORMAT.create(paths.DATASET, {}) as file:
            write_images(file, map(read_image, files))
            file["names"] = np.array([path.name for path in files], np.bytes_)
            file["people"] = file["cameras"] = np.arange(count) // IMAGES_PER_IDENTITY
            file.attrs["queries"] = 0
        with parsing.FORMAT.create(paths.PARSING, {"dataset": images.ImageSet(paths.DATASET).digest}) as file:
            labels = np.stack([np.asarray(Image.open(LABELS / f"{path.stem}.png")) for path in files])
            file.create_dataset("labels", data=labels, chunks=(1, 128, 64), compression=1)
            file.attrs["parts"] = 8
        fuse.run(FuseParams(bank=str(BANK)))
        blur.run(BlurParams())
        yield TrainingSamples(str(BANK), SIZE, AugmentConfig())


def _drain(make: Callable[[list[SampleKey]], object], batches: list[list[SampleKey]]) -> None:
    deque(map(make, batches), maxlen=0)


class PlainLoader:
    """The same steps for each image, from files, with Pillow and torchvision. It too leaves its images as bytes."""

    def __init__(self) -> None:
        self.files, self.probabilities, self.mirror = (
            sorted(IMAGES.iterdir()),
            AugmentConfig(),
            make_mirror_table(8).tolist(),
        )

    def __call__(self, keys: list[SampleKey]) -> list[torch.Tensor]:
        return [torch.stack(column) for column in zip(*(self.load_sample(key[0]) for key in keys), strict=True)]

    def load_sample(self, index: int) -> list[torch.Tensor]:
        path = self.files[index]
        clean = Image.open(path).convert("RGB").resize(SIZE[::-1], Image.Resampling.BILINEAR)
        labels = Image.open(LABELS / f"{path.stem}.png").resize(SIZE[::-1], Image.Resampling.NEAREST)
        image = clean.copy()
        if random.random() < self.probabilities.blur:
            left, top = random.randint(13, 30), random.randint(38, 110)
            sharp = image.crop((left, top, left + 55, top + 108))
            blurred = sharp.filter(ImageFilter.BoxBlur((4, 0)))
            for copy in range(7, -1, -1):
                image.paste(blurred if copy else sharp, (left + 3 * copy, top))
        if random.random() < self.probabilities.occlude:
            height = random.randint(256, 358)
            stored = Image.open(CUTOUTS / f"{random.randrange(OCCLUDER_COUNT)}.png")
            cutout = stored.resize((height * 3 // 8, height), Image.Resampling.BILINEAR)
            corner = (random.randint(-70, 70), random.randint(0, 140))
            image.paste(cutout, corner, cutout)
            labels.paste(0, corner, cutout.getchannel("A").point(lambda alpha: 255 * (alpha > 127)))
        layers = [image, clean, labels]
        if random.random() < self.probabilities.flip:
            layers = [ImageOps.mirror(layer) for layer in (image, clean, labels.point(self.mirror))]
        top, left = random.randint(0, 20), random.randint(0, 20)
        model_input, target, parts = (
            TF.pil_to_tensor(TF.crop(TF.pad(layer, 10), top, left, *SIZE)) for layer in layers
        )
        if random.random() < self.probabilities.erase:
            top, left, rows, columns, _ = RandomErasing.get_params(model_input, (0.02, 0.33), (0.3, 3.3), [0])
            model_input[:, top : top + rows, left : left + columns].random_(256)
            parts[:, top : top + rows, left : left + columns] = 0
        return [model_input, target, parts[0, 2::4, 2::4]]
