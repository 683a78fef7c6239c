# The datasets, as names of directories or links in data/.
ingest:
  train: synthetic  # the training set; null in a project that only evaluates
  tests: [synthetic]  # the test sets; adding one does not retrain
  also_train: []  # more training sets, whose identities are kept apart
  split:
    test_share: 0.25  # fraction of identities kept for testing, in data with no split
    validation: 0.0  # fraction of training identities held out, scored as `validation`
    seed: 0  # seed of those two splits, and of the choice of queries
    partial_queries: partial  # Partial-REID's queries: partial as in DOAN, or occluded as in MotionBlur
    frame_step: 5  # tracks: crop one frame in this many
    frame_gap: 20  # tracks: minimum frames between an identity's queries and gallery images
  layouts: {}  # how to read a dataset, by its name; see `doan inspect --help`

# Cutting the occluder bank out of photographs.
segment:
  photos: [photos]  # one directory in data/, or [] when fuse.bank names a shared bank
  dataset: false  # it has a subdirectory for each person: use only the training identities
  licence: unstated  # the photographs' licence, recorded in the bank
  method: detr  # the detector: yolo or detr
  yolo: https://github.com/ultralytics/assets/releases/download/v8.3.0/yolo11l-seg.pt  # YOLO-seg weights
  detr: facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b  # DETR weights
  sam: facebook/sam-vit-base@70c1a07f894ebb5b307fd9eaaee97b9dfc16068f  # segment-anything weights
  refine: false  # yolo: replace its masks with SAM's, as detr always does
  precision: auto  # auto, fp32, bf16 or fp16; auto is mixed precision where the hardware has it
  classes: [person, backpack, bench, bicycle, bus, car, chair, dog, fire hydrant, handbag, motorcycle, parking meter, potted plant, suitcase, truck, umbrella]  # the detector's classes to keep
  min_score: null  # lowest confidence; null is 0.5 for yolo, 0.9 for detr
  min_size: 56  # smallest cut-out: its longer side, in pixels
  max_size: 256  # larger cut-outs are scaled down to this longer side
  duplicates: 20.0  # largest RMS difference of duplicate cut-outs, in grey levels

# Body-part labels for the training images.
parse:
  method: self-supervised  # pose, self-supervised, labels imported from bpbreid or png files, or none
  parts: 5  # K: 5 or 8; self-supervised gives only 5
  size: [128, 64]  # height and width of the label maps
  pose: https://github.com/ultralytics/assets/releases/download/v8.3.0/yolo11m-pose.pt  # YOLO-pose weights
  dinov2: facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056  # DINOv2 weights
  sam: facebook/sam-vit-base@70c1a07f894ebb5b307fd9eaaee97b9dfc16068f  # segment-anything weights
  tile: 192  # height of each crop in SAM's input, in pixels
  precision: auto  # auto, fp32, bf16 or fp16; auto is mixed precision where the hardware has it
  labels: artifacts/nothing  # bpbreid and png: the directory of label files
  class_map: {}  # png: each part's pixel values, such as {head: [1, 2]}

# Placing occluders over the training images, and fusing their masks with the labels.
fuse:
  people: 0.0  # share of draws that take a person, if the bank has objects too
  min_hidden: 0.15  # share of the person that a placement tries to hide
  max_hidden: 0.6  # share of the person that a placement never exceeds
  bank: artifacts/bank.h5  # segment's output, the path of a shared bank, or artifacts/nothing
  held_out: 0.0  # share of its photographs never pasted, for evaluate.robustness
  placements: 16  # placements stored for each image
  crowd_placements: 16  # placements of other training people for each image; 0 for none
  seed: 0  # seeds the placements

# Pre-rendering MotionBlur.
blur:
  length: 3  # l: pixels between copies, at 256x128
  frequency: 7  # f: number of copies
  kernel: 9  # length of the motion kernel in pixels, at 256x128
  margin_height: 0.15  # w_h: share left out at the top and at the bottom
  margin_width: 0.1  # w_w: share left out at each side
  min_patch: 0.4  # smallest side of the patch, as a share of the extraction range
  max_patch: 0.8  # largest side of the patch, as a share of the extraction range
  variants: 2  # variants stored for each image
  seed: 0  # seeds the variants

# Training DOAN.
train:
  seed: 0  # seeds new weights, batches and augmentation
  epochs: 20  # passes over the training set
  warmup_epochs: 2  # linear warm-up before the cosine decay, for at most half the run
  optimiser: adamw  # sgd or adamw
  lr: 0.001  # the peak learning rate
  backbone_lr_factor: 0.05  # multiplies it for the backbone; not in the paper
  frozen: 0.5  # share of the backbone's first layers that are frozen; not in the paper
  decoder_lr_factor: 1.0  # multiplies it for the recovery decoder; not in the paper
  momentum: 0.9  # SGD's momentum, or AdamW's first beta
  weight_decay: 0.05  # weight decay
  batch_people: 16  # identities in a batch
  batch_images: 4  # images of each identity in a batch
  smoothing: 0.1  # label smoothing of the identity and parsing losses
  margin: 0.3  # triplet margin (alpha)
  parsing_weight: 0.4  # weight of the parsing loss (lambda)
  compile: false  # torch.compile: meant for a GPU; takes minutes at the start, and needs a C++ compiler
  precision: auto  # auto, fp32, bf16 or fp16; auto is mixed precision where the hardware has it
  weights: timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454  # the backbone's weights, or a trained model to fine-tune
  validate_every: 5  # epochs between TensorBoard's scores on ingest.split.validation
  losses: {}  # your own losses: {NAME: {target: IMPORT.PATH, weight: 1.0}}
  heads: {}  # your own auxiliary heads: {NAME: {target: IMPORT.PATH}}
  augmentations: {}  # your own augmentations: {NAME: {target: IMPORT.PATH, probability: 1.0}}
  model:
    backbone: vit_small_patch14_dinov2  # a timm architecture, or your own class's import path
    size: [128, 64]  # input height and width: multiples of 32, or for a ViT of its patch
    window: 8  # Swin's attention window; 8 tiles 256x128 without padding
    patch: 16  # a plain ViT's patch side; weights with another are resampled
    layers: null  # keep only this many of a plain ViT's first layers; null keeps all
    drop_path: 0.1  # stochastic depth; null for a backbone that has no such setting
    mean: null  # RGB mean in pre-training, from 0 to 1; null takes the weights' own
    std: null  # RGB standard deviation in pre-training; null takes the weights' own
    pixel_classifier: true  # PC: part features; without it the model has one global feature
    channel_attention: false  # PCA: the first half of PCSA
    spatial_attention: false  # SA: the second half of PCSA
    recovery: false  # OAR: the recovery decoder and its loss
    mirror: true  # embed the mirror image too, which takes twice as long; not in the paper
    calibrate: true  # after training, learn a linear map of each embedding; not in the paper
    visibility_head: true  # learn how much of each person is hidden; not in the paper
    compare_all_parts: true  # the distance takes every part as visible, in place of Eq. 8's rule
    ics_stem: false  # a plain ViT with TransReID-SSL's convolution stem (ICS)
    semantic_weight: null  # for SOLIDER's Swin weights, usually 0.2; otherwise null
  augment:
    occlude: 0.2  # probability of pasting an occluder
    aware_labels: true  # OAL: labels under an occluder become background
    blur: 0.2  # probability of starting from a MotionBlur variant
    flip: 0.5  # probability of a horizontal flip
    pad: 0.04  # padding before the random crop, as a share of the height
    erase: 0.5  # probability of random erasing
    relight: true  # fit an occluder's tones to the image's; not in the paper
    jitter: 0.3  # strength of random brightness, contrast and saturation; not in the paper
    crowd: 0.3  # probability of another training person in front; not in the paper
    crowd_behind: 0.25  # probability of another training person behind; not in the paper

# Scoring the model on each test set.
evaluate:
  model: artifacts/model.safetensors  # the checkpoint: train's output, or the path of another
  robustness: artifacts/nothing  # name a bank to get curves under rising occlusion and blur
  false_match: 0.1  # false-match rate of the same-person threshold, in percent
  rerank: false  # also score after k-reciprocal re-ranking, as NAME+rerank
  precision: auto  # auto, fp32, bf16 or fp16; auto is mixed precision where the hardware has it
  max_rank: 20  # length of the CMC curves

# The processes that share segment, parse, train and evaluate. A change here reruns nothing.
launch:
  processes: 1  # on each node; with CUDA, one for each GPU
  nodes: 1  # machines that share this directory; start the stage on each
  rendezvous: ''  # HOST:PORT of one of several nodes
  timeout: 600  # seconds that a node waits for the others to start the stage
