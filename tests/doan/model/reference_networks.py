"""Small versions of other projects' backbones: their state dict keys, and their forward passes without timm."""

import itertools

import torch
from torch.nn import functional as F

WIDTH, DEPTH, HEAD_COUNT = 16, 4, 2
SWIN_WINDOW = 2


def make_layers(**weight_shapes):
    """A random weight of each shape, and a bias for it. `__` in a name stands for a dot."""
    state = {}
    for name, shape in weight_shapes.items():
        is_norm = len(shape) == 1
        weight = torch.rand(shape) + 0.5 if is_norm else torch.randn(shape) / torch.Size(shape[1:]).numel() ** 0.5
        state[f"{name.replace('__', '.')}.weight"] = weight
        state[f"{name.replace('__', '.')}.bias"] = 0.3 * torch.randn(shape[0])
    return state


def add_prefix(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


def apply_linear(state, name, x):
    return F.linear(x, state[f"{name}.weight"], state.get(f"{name}.bias"))


def apply_norm(state, name, x, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], state[f"{name}.weight"], state[f"{name}.bias"], eps)


def apply_attention(qkv, bias=0):
    queries, keys, values = (part.unflatten(2, (HEAD_COUNT, -1)) for part in qkv.chunk(3, 2))
    scores = torch.einsum("bqhc,bkhc->bhqk", queries, keys) / queries.shape[-1] ** 0.5 + bias
    return torch.einsum("bhqk,bkhc->bqhc", scores.softmax(3), values).flatten(2)


def make_transreid_block():
    return make_layers(
        norm1=(WIDTH,),
        attn__qkv=(3 * WIDTH, WIDTH),
        attn__proj=(WIDTH, WIDTH),
        norm2=(WIDTH,),
        mlp__fc1=(4 * WIDTH, WIDTH),
        mlp__fc2=(WIDTH, 4 * WIDTH),
    )


def make_transreid_state(patch_count=16 * 8, ics_stem=False):
    state = {"cls_token": torch.randn(1, 1, WIDTH), "pos_embed": torch.randn(1, 1 + patch_count, WIDTH)}
    projection_shape = (WIDTH, 64, 8, 8) if ics_stem else (WIDTH, 3, 16, 16)
    state |= make_layers(patch_embed__proj=projection_shape, norm=(WIDTH,), fc=(10, WIDTH))
    for index in range(DEPTH):
        state |= add_prefix(f"blocks.{index}.", make_transreid_block())
    if ics_stem:
        stem = make_layers(**{"1.IN": (32,), "1.BN": (32,), "4.IN": (32,), "4.BN": (32,), "7": (64,)})
        for name, channel_count in (("1.BN", 32), ("4.BN", 32), ("7", 64)):
            stem[f"{name}.running_mean"] = 0.3 * torch.randn(channel_count)
            stem[f"{name}.running_var"] = torch.rand(channel_count) + 0.5
        for name, shape in (("0", (64, 3, 7, 7)), ("3", (64, 64, 3, 3)), ("6", (64, 64, 3, 3))):
            stem[f"{name}.weight"] = 0.05 * torch.randn(shape)
        state |= add_prefix("patch_embed.conv.", stem)
    return state


def run_ics_stem(state, x):
    def get(name, *fields):
        return [state[f"patch_embed.conv.{name}.{field}"] for field in fields]

    batch_norm_fields = ("running_mean", "running_var", "weight", "bias")
    for index, stride, padding in ((0, 2, 3), (3, 1, 1)):
        x = F.conv2d(x, *get(index, "weight"), None, stride, padding)
        instance_half = F.instance_norm(x[:, :32], None, None, *get(f"{index + 1}.IN", "weight", "bias"))
        batch_half = F.batch_norm(x[:, 32:], *get(f"{index + 1}.BN", *batch_norm_fields))
        x = torch.cat([instance_half, batch_half], 1).relu()
    return F.batch_norm(F.conv2d(x, *get(6, "weight"), None, 1, 1), *get(7, *batch_norm_fields)).relu()


def run_transreid(state, images, last_block=f"blocks.{DEPTH - 1}", final_norm="norm"):
    """The final tokens (B, 1 + patches, WIDTH)."""
    if "patch_embed.conv.0.weight" in state:
        images = run_ics_stem(state, images)
    kernel = state["patch_embed.proj.weight"]
    x = F.conv2d(images, kernel, state["patch_embed.proj.bias"], kernel.shape[-1]).flatten(2).mT
    x = torch.cat([state["cls_token"].expand(len(x), 1, -1), x], 1) + state["pos_embed"]
    for block in [*(f"blocks.{index}" for index in range(DEPTH - 1)), last_block]:
        qkv = apply_linear(state, f"{block}.attn.qkv", apply_norm(state, f"{block}.norm1", x, 1e-6))
        x = x + apply_linear(state, f"{block}.attn.proj", apply_attention(qkv))
        hidden = apply_linear(state, f"{block}.mlp.fc1", apply_norm(state, f"{block}.norm2", x, 1e-6))
        x = x + apply_linear(state, f"{block}.mlp.fc2", F.gelu(hidden))
    return apply_norm(state, final_norm, x, 1e-6)


def make_clip_state(patch_count=16 * 8):
    state = make_layers(ln_pre=(WIDTH,), ln_post=(WIDTH,)) | {
        "conv1.weight": 0.05 * torch.randn(WIDTH, 3, 16, 16),
        "class_embedding": torch.randn(WIDTH),
        "positional_embedding": torch.randn(1 + patch_count, WIDTH),
        "proj": torch.randn(WIDTH, 8),
    }
    for index in range(DEPTH):
        block = make_layers(
            ln_1=(WIDTH,),
            attn__out_proj=(WIDTH, WIDTH),
            ln_2=(WIDTH,),
            mlp__c_fc=(4 * WIDTH, WIDTH),
            mlp__c_proj=(WIDTH, 4 * WIDTH),
        )
        block["attn.in_proj_weight"] = 0.3 * torch.randn(3 * WIDTH, WIDTH)
        block["attn.in_proj_bias"] = 0.3 * torch.randn(3 * WIDTH)
        state |= add_prefix(f"transformer.resblocks.{index}.", block)
    return state


def run_clip(state, images):
    """The final tokens (B, 1 + patches, WIDTH), before the projection to the text space."""
    x = F.conv2d(images, state["conv1.weight"], stride=16).flatten(2).mT
    x = torch.cat([state["class_embedding"].expand(len(x), 1, -1), x], 1) + state["positional_embedding"]
    x = apply_norm(state, "ln_pre", x)
    for index in range(DEPTH):
        block = f"transformer.resblocks.{index}"
        normalised = apply_norm(state, f"{block}.ln_1", x)
        qkv = F.linear(normalised, state[f"{block}.attn.in_proj_weight"], state[f"{block}.attn.in_proj_bias"])
        x = x + apply_linear(state, f"{block}.attn.out_proj", apply_attention(qkv))
        hidden = apply_linear(state, f"{block}.mlp.c_fc", apply_norm(state, f"{block}.ln_2", x))
        x = x + apply_linear(state, f"{block}.mlp.c_proj", hidden * torch.sigmoid(1.702 * hidden))
    return apply_norm(state, "ln_post", x)


def make_solider_state():
    state = make_layers(patch_embed__projection=(WIDTH, 3, 4, 4), patch_embed__norm=(WIDTH,))
    for stage in range(4):
        width = WIDTH * 2**stage
        for index in range(2):
            block = make_layers(
                norm1=(width,),
                attn__w_msa__qkv=(3 * width, width),
                attn__w_msa__proj=(width, width),
                norm2=(width,),
                ffn__layers__0__0=(4 * width, width),
                ffn__layers__1=(width, 4 * width),
            )
            block["attn.w_msa.relative_position_bias_table"] = torch.randn((2 * SWIN_WINDOW - 1) ** 2, HEAD_COUNT)
            block["attn.w_msa.relative_position_index"] = torch.zeros(SWIN_WINDOW**2, SWIN_WINDOW**2, dtype=torch.long)
            state |= add_prefix(f"stages.{stage}.blocks.{index}.", block)
        if stage < 3:
            state |= make_layers(**{f"stages.{stage}.downsample.norm": (4 * width,)})
            state[f"stages.{stage}.downsample.reduction.weight"] = torch.randn(2 * width, 4 * width) / width**0.5
        controller_shape = (min(2 * width, 8 * WIDTH), 2)
        state |= make_layers(**{f"semantic_embed_{name}.{stage}": controller_shape for name in "wb"})
        state |= make_layers(**{f"norm{stage}": (width,)})
    return state


def make_window_bias(table, height, width, shift):
    """Shifted-window attention as a bias (heads, pixels, pixels) on global attention."""
    pixels = torch.tensor(list(itertools.product(range(height), range(width))))
    windows = (pixels - shift) // SWIN_WINDOW
    is_same_window = (windows[:, None] == windows).all(2)
    offsets = (pixels[:, None] - pixels + SWIN_WINDOW - 1).clamp(0, 2 * SWIN_WINDOW - 2)
    bias = table[offsets[..., 0] * (2 * SWIN_WINDOW - 1) + offsets[..., 1]].permute(2, 0, 1)
    return bias.masked_fill(~is_same_window, -torch.inf)


def run_solider(state, images, semantic_weight):
    """The last feature map (B, pixels, 8 * WIDTH)."""
    control = torch.tensor([semantic_weight, 1 - semantic_weight])
    x = F.conv2d(images, state["patch_embed.projection.weight"], state["patch_embed.projection.bias"], 4)
    height, width = x.shape[2:]
    x = apply_norm(state, "patch_embed.norm", x.flatten(2).mT)
    for stage in range(4):
        for index, shift in enumerate((0, SWIN_WINDOW // 2)):
            block = f"stages.{stage}.blocks.{index}"
            bias = make_window_bias(state[f"{block}.attn.w_msa.relative_position_bias_table"], height, width, shift)
            qkv = apply_linear(state, f"{block}.attn.w_msa.qkv", apply_norm(state, f"{block}.norm1", x))
            x = x + apply_linear(state, f"{block}.attn.w_msa.proj", apply_attention(qkv, bias))
            hidden = apply_linear(state, f"{block}.ffn.layers.0.0", apply_norm(state, f"{block}.norm2", x))
            x = x + apply_linear(state, f"{block}.ffn.layers.1", F.gelu(hidden))
        if stage < 3:
            merging = f"stages.{stage}.downsample"
            x = F.unfold(x.mT.unflatten(2, (height, width)), 2, stride=2).mT
            height, width = height // 2, width // 2
            x = apply_linear(state, f"{merging}.reduction", apply_norm(state, f"{merging}.norm", x))
            scale = F.softplus(apply_linear(state, f"semantic_embed_w.{stage}", control))
            x = x * scale + apply_linear(state, f"semantic_embed_b.{stage}", control)
    return apply_norm(state, "norm3", x)
