"""`doan embed`, `search`, `score` and `export`: using a trained model. None needs the `pipeline` extra."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bank.errors import InputError
from doan.runtime.precision import PRECISION_HELP, Precision
from pipeline.cli.options import AsJson, Device, Force, Output, check_output

app = typer.Typer()

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.safetensors.")]
PrecisionOption = Annotated[Precision, typer.Option("--precision", help=PRECISION_HELP)]
CROPS_HELP = "An image, a directory of them, or the .npz of `doan embed`."


@app.command("embed")
def embed_images(
    model: Model,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A directory of person crops, or one crop.")],
    output: Output,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    processes: Annotated[int, typer.Option(min=1, max=256, help="With CUDA, one for each GPU.")] = 1,
    force: Force = False,
) -> None:
    """Save the embeddings of a directory of any size."""
    check_output(output, force, ".npz")
    from pipeline.common.chunks import drain_on_worker_ranks
    from pipeline.execution.launch import launch_processes
    from pipeline.execution.params import LaunchParams
    from pipeline.inference.crops import CropLoader, ImageFiles
    from pipeline.inference.embedding_file import write_embeddings

    with launch_processes(LaunchParams(processes), device):
        loader = CropLoader(model, device, precision)
        crops = ImageFiles(images, loader.embedder)
        if not drain_on_worker_ranks(blocks := crops.iterate_blocks()):
            write_embeddings(output, loader.model_digest, crops.names, loader.embedder.embedding_shape, blocks)
            print(f"Wrote {output}: {len(crops.names):,} images")


@app.command("search")
def search_gallery(
    model: Model,
    query: Annotated[Path, typer.Argument(metavar="QUERY", help=CROPS_HELP)],
    gallery: Annotated[Path, typer.Argument(metavar="GALLERY", help=CROPS_HELP)],
    top: Annotated[int, typer.Option(min=1, max=1000, help="Results for each query.")] = 10,
    threshold: Annotated[
        float | None, typer.Option(min=0, help="Keep only distances under this, such as evaluation's `threshold`.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML page of the results.")] = None,
    images: Annotated[Path | None, typer.Option(help="For --html: the image directory of a saved gallery.")] = None,
    as_json: AsJson = False,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    force: Force = False,
) -> None:
    """Rank a gallery for each query, with each part's distance."""
    if html:
        check_output(html, force, ".html")
    from pipeline.inference import searching
    from pipeline.inference.crops import CropLoader

    loader = CropLoader(model, device, precision)
    query_crops, gallery_crops = loader.open(query), loader.open(gallery, images)
    if html and len(query_crops.names) * min(top, len(gallery_crops.names)) > searching.MAX_PAGE_IMAGES:
        raise InputError(
            f"{html}: a page shows at most {searching.MAX_PAGE_IMAGES:,} results. Lower --top, or use fewer queries."
        )
    results = searching.find_results(loader.embedder, query_crops, gallery_crops, top, threshold)
    print(json.dumps(results) if as_json else searching.format_results(results))
    if html:
        searching.write_page(html, results, query_crops, gallery_crops, threshold)


@app.command("score")
def score_embeddings(
    file: Annotated[Path, typer.Argument(metavar="FILE.npz", help="Query and gallery embeddings, with their ids.")],
    rerank: Annotated[bool, typer.Option("--rerank", help="Score after k-reciprocal re-ranking instead.")] = False,
    false_match: Annotated[float, typer.Option(min=0, max=100, help="The threshold's false-match rate (%).")] = 0.1,
    as_json: AsJson = False,
) -> None:
    """Compute CMC, mAP, mINP and ROC figures from saved embeddings."""
    from doan.evaluation import metrics
    from pipeline.inference.scoring import read_splits
    from pipeline.rendering.score_table import RERANKED_SUFFIX, format_score_table

    scores = metrics.compute_scores(*read_splits(file), rerank=rerank)
    entry = {**scores.summarize(), **scores.get_caveat()}
    if not rerank:
        entry |= scores.verification.summarize(false_match)
    name = file.stem + RERANKED_SUFFIX if rerank else file.stem
    print(json.dumps(entry) if as_json else format_score_table({name: entry}))


@app.command("export")
def export_model(model: Model, output: Output, force: Force = False) -> None:
    """Write the model as ONNX, and check it against torch."""
    check_output(output, force, ".onnx")
    from doan.export import BATCH_SIZES, export_onnx
    from doan.model.checkpoint import load_model

    loaded = load_model(model)
    max_error = export_onnx(loaded, output)
    print("Wrote {}, for RGB uint8 images (B, {}, {}, 3)".format(output, *loaded.config.size))
    print(f"ONNX Runtime is within {max_error:.1e} of torch on batches of {', '.join(map(str, BATCH_SIZES))}")
