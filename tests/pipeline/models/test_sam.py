import numpy as np
import torch
from segment_anything.modeling.image_encoder import ImageEncoderViT

from pipeline.models.sam.encoder import encode_tile


@torch.no_grad()
def test_a_tile_matches_the_stock_encoder_with_a_canvas_of_that_size():
    torch.manual_seed(0)
    options = {"patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2, "use_rel_pos": True, "window_size": 4}
    large, small = (ImageEncoderViT(side, global_attn_indexes=(1,), **options) for side in (64, 32))
    for parameter in large.parameters():
        parameter.normal_(std=0.3)
    small.load_state_dict({name: value for name, value in large.state_dict().items() if "pos" not in name}, False)
    small.pos_embed.data = large.pos_embed[:, 2:10, 5:9]
    for large_block, small_block, rows in zip(large.blocks, small.blocks, (4, 8), strict=True):
        for name, side in (("rel_pos_h", rows), ("rel_pos_w", 4)):
            table = getattr(large_block.attn, name)
            getattr(small_block.attn, name).data = table[len(table) // 2 - side + 1 : len(table) // 2 + side]
    pixels = torch.randn(2, 3, 32, 16)
    torch.testing.assert_close(encode_tile(large, pixels, np.s_[2:10, 5:9]), small(pixels), atol=1e-4, rtol=1e-4)
