# A stage's `deps` are its input files, then its code. .dvcignore lists the modules that cannot affect an output.
# `push: false` marks the outputs that hold a dataset's images or their names, which few datasets may pass on.
stages:
  ingest-check:  # names missing data, refuses unrecorded code, and digests the project's extension modules
    cmd: python -m pipeline ingest-check
    always_changed: true
    outs: [artifacts/nothing, artifacts/also-train/.nothing, artifacts/extensions]

  ingest-also:  # only detects changes, because a stage cannot depend on a list of directories
    foreach: ${ingest.also_train}
    do:
      cmd: python -m pipeline ingest-also "${item}"
      deps: ["data/${item}", artifacts/nothing, pipeline/stages/ingest, pipeline/datasets]
      params: [ingest.split, ingest.layouts]
      outs: ["artifacts/also-train/${item}"]

  ingest:
    cmd: python -m pipeline ingest --train
    deps: ["data/${ingest.train}", artifacts/also-train,
           pipeline/stages/ingest, pipeline/datasets, pipeline/leaks, pipeline/common, pipeline/formats,
           doan/images.py, bank/storage, bank/thumbnails.py]
    params: &ingest_params [ingest.train, ingest.also_train, ingest.split, ingest.layouts]
    outs:
      - artifacts/dataset.h5: {push: false}
      - artifacts/validation.h5: {push: false}
      - artifacts/provenance/ingest.json
      - reports/dataset.png: {push: false}

  ingest-test:
    foreach: ${ingest.tests}
    do:
      cmd: python -m pipeline ingest --test "${item}"
      deps: ["data/${item}", artifacts/dataset.h5, artifacts/nothing,
             pipeline/stages/ingest, pipeline/datasets, pipeline/leaks, pipeline/common, pipeline/formats,
             doan/images.py, bank/storage, bank/thumbnails.py]
      params: *ingest_params
      outs:
        - artifacts/tests/${item}.h5: {push: false}
        - artifacts/provenance/ingest-test-${item}.json

  segment:
    foreach: ${segment.photos}
    do:
      cmd: python -m pipeline segment
      deps: ["data/${item}", artifacts/nothing,
             pipeline/stages/segment, pipeline/datasets, pipeline/models, pipeline/common,
             pipeline/rendering/bank_sheet.py, doan/images.py, doan/runtime,
             bank/storage, bank/classes.py, bank/deduplication.py, bank/reader.py, bank/records.py, bank/schema.py,
             bank/thumbnail_index.py, bank/thumbnails.py, bank/writer.py]
      params: [segment, ingest.split, ingest.layouts]
      outs: [artifacts/bank.h5, artifacts/provenance/segment.json, reports/bank.png]

  parse:
    cmd: python -m pipeline parse
    deps: [artifacts/dataset.h5, "${parse.labels}",
           pipeline/stages/parse, pipeline/models, pipeline/common, pipeline/formats,
           doan/images.py, doan/parts.py, doan/runtime, bank/storage]
    params: [parse]
    outs:
      - artifacts/parsing.h5
      - artifacts/provenance/parse.json
      - reports/parsing.json: {push: false}
      - reports/labels.png: {push: false}

  fuse:
    cmd: python -m pipeline fuse
    deps: [artifacts/dataset.h5, artifacts/parsing.h5, "${fuse.bank}",
           pipeline/stages/fuse, pipeline/common, pipeline/formats, doan/data, doan/images.py, bank]
    params: [fuse]
    outs:
      - artifacts/occlusions.h5
      - artifacts/provenance/fuse.json
      - reports/occlusions.png: {push: false}

  blur:
    cmd: python -m pipeline blur
    deps: [artifacts/dataset.h5,
           pipeline/stages/blur, pipeline/common, pipeline/formats, doan/motion_blur.py, doan/images.py, bank/storage]
    params: [blur]
    outs:
      - artifacts/blur.h5: {push: false}
      - artifacts/provenance/blur.json
      - reports/blur.png: {push: false}

  train:
    cmd: python -m pipeline train
    deps: [artifacts/dataset.h5, artifacts/validation.h5, artifacts/parsing.h5, artifacts/occlusions.h5,
           artifacts/blur.h5, "${fuse.bank}", artifacts/extensions,
           pipeline/stages/train, pipeline/leaks, pipeline/common, pipeline/formats, pipeline/models/weights.py,
           doan/model, doan/data, doan/training, doan/evaluation, doan/runtime,
           doan/embedder.py, doan/images.py, doan/motion_blur.py, doan/parts.py, doan/retrieval.py,
           bank/storage, bank/paste.py, bank/reader.py, bank/records.py, bank/schema.py, bank/thumbnails.py]
    params: [train]
    outs: [artifacts/model.safetensors, artifacts/provenance/train.json, reports/losses.csv]

  evaluate:
    cmd: python -m pipeline evaluate
    deps: ["${evaluate.model}", artifacts/tests, artifacts/validation.h5, "${evaluate.robustness}", "${fuse.bank}",
           artifacts/extensions, reports/dataset.png, reports/labels.png, reports/occlusions.png, reports/blur.png,
           pipeline/stages/evaluate, pipeline/leaks, pipeline/rendering, pipeline/config, pipeline/common,
           pipeline/formats, doan, bank]
    params: [evaluate, ingest.tests]
    outs:
      - artifacts/provenance/evaluate.json
      - reports/metrics.json
      - reports/cmc
      - reports/robustness
      - reports/index.html: {push: false}

metrics: [reports/metrics.json]

plots:
  - reports/cmc: {x: rank, y: cmc, y_label: "queries matched (%)"}
  - reports/robustness: {x: percent, y: mAP, x_label: "hidden, or blur length (%)"}
  - reports/losses.csv: {x: epoch, y: [identity, triplet, parsing, recovery, visibility], y_label: loss}
