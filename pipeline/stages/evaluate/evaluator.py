"""Embedding and scoring of one test set."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.stats import mannwhitneyu
from tqdm import tqdm

from doan.embedder import Embedder
from doan.evaluation.metrics import Scores, compute_scores
from doan.retrieval import Split
from pipeline.common.chunks import Arrays, map_in_chunks
from pipeline.formats.images import ImageSet
from pipeline.leaks.duplicates import find_query_copies

CHUNK_SIZE = 512  # images
OUTPUT_NAMES = ("embeddings", "visible", "visibility")


def embed_test_set(embedder: Embedder, name: str, test: ImageSet) -> Iterator[Arrays]:
    """Yield the OUTPUT_NAMES of the whole set, in chunks that are distributed over the processes."""

    def embed_chunk(indices: Iterator[int]) -> Arrays:
        return embedder.compute_outputs(OUTPUT_NAMES, (test.images[index] for index in indices))

    return map_in_chunks(embed_chunk, range(len(test)), CHUNK_SIZE, name)


class Evaluator:
    """Embeds and scores a test set. It keeps the gallery, to score altered versions of the queries too."""

    def __init__(self, embedder: Embedder, name: str, test: ImageSet) -> None:
        self.embedder, self.name, self.test = embedder, name, test
        # Filled in place, because the embeddings can be most of the memory.
        embeddings = np.empty((len(test), *embedder.embedding_shape), np.float32)
        visible = np.empty(embeddings.shape[:2], bool)
        self.visibility = np.empty(len(test), np.float32)
        for chunk_index, chunk in enumerate(embed_test_set(embedder, name, test)):
            rows = slice(chunk_index * CHUNK_SIZE, (chunk_index + 1) * CHUNK_SIZE)
            embeddings[rows], visible[rows], self.visibility[rows] = (chunk[output] for output in OUTPUT_NAMES)
        self.query, self.gallery = (
            Split(embeddings[rows], visible[rows], test.identity_labels[rows], test.cameras[rows])
            for rows in (slice(test.queries), slice(test.queries, None))
        )
        self.copies = find_query_copies(test)
        self.scores = self._score(self.query)

    def iterate_query_images(self) -> Iterator[np.ndarray]:
        return (self.test.images[index] for index in range(self.test.queries))

    def score_altered_queries(self, images: Iterable[np.ndarray], title: str) -> Scores:
        """Score one altered image for each query. `title` labels the progress bar."""
        images = tqdm(images, f"{self.name}: {title}", self.test.queries, leave=False, mininterval=2, delay=2)
        return self._score(Split(*self.embedder(images), self.query.identity_labels, self.query.cameras))

    def score_reranked(self) -> Scores:
        return self._score(self.query, rerank=True)

    def compute_visibility_auc(self) -> float:
        """The probability that a query's estimated visibility is below a gallery image's. A tie counts as half."""
        queries, gallery = np.split(self.visibility.astype(np.float64), [self.test.queries])
        return float(mannwhitneyu(gallery, queries, method="asymptotic").statistic) / (len(queries) * len(gallery))

    def _score(self, query: Split, rerank: bool = False) -> Scores:
        query_tracks, gallery_tracks = np.split(self.test.tracks, [self.test.queries])
        device = self.embedder.hardware.device
        return compute_scores(
            query, self.gallery, device, rerank, copies=self.copies, tracks=(query_tracks, gallery_tracks)
        )
