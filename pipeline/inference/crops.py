"""The crops that a command takes: one image, a directory of images, or saved embeddings."""

from collections.abc import Iterator
from pathlib import Path

from bank.errors import InputError
from bank.storage.digests import hash_file
from doan.embedder import Embedder
from doan.images import UnreadableImagesError, find_images
from doan.retrieval import Embeddings
from doan.runtime.precision import Precision
from pipeline.common.chunks import Arrays, map_in_chunks
from pipeline.datasets.records import Record, read_images
from pipeline.inference.embedding_file import BLOCK_SIZE, EmbeddingFile


class ImageFiles:
    """Lazily embeds one image, or the images in and below a directory."""

    def __init__(self, path: Path, embedder: Embedder) -> None:
        self.directory, self._paths = (path.parent, [path]) if path.is_file() else (path, find_images(path))
        if not self._paths:
            raise InputError(f"{path}: no images. Put person crops there.")
        self.names = [image_path.relative_to(self.directory).as_posix() for image_path in self._paths]
        self._embedder = embedder

    def iterate_blocks(self) -> Iterator[Embeddings]:
        """Yield the embeddings in order. If an image is unreadable, the error names every unreadable image."""
        try:
            for chunk in map_in_chunks(self._embed_files, self._paths, BLOCK_SIZE, "embed"):
                yield Embeddings(**chunk)
        except UnreadableImagesError:
            for _ in read_images(map(Record, self._paths)):  # raises the error with the complete list
                pass
            raise

    def _embed_files(self, paths: Iterator[Path]) -> Arrays:
        return self._embedder(paths)._asdict()


Crops = ImageFiles | EmbeddingFile


class CropLoader:
    """Opens crops for one checkpoint."""

    def __init__(self, model: Path, device: str, precision: Precision) -> None:
        self.embedder = Embedder.load(model, device, precision)
        self.model_digest = hash_file(model)

    def open(self, path: Path, image_directory: Path | None = None) -> Crops:
        """`image_directory` locates the images of saved embeddings, for display."""
        if not path.exists():
            raise InputError(f"{path}: no such file or directory. Check the path.")
        if path.suffix.lower() == ".npz":
            return EmbeddingFile(path, self.model_digest, self.embedder.embedding_shape, image_directory)
        return ImageFiles(path, self.embedder)
