"""Exports tiny transformers with both of PyTorch's exporters, for the tests of the passes.

usage: transformers_export.py FOLDER

Each has two heads, seeded weights and a dynamic batch; those that read text have a dynamic
length too. The files go to FOLDER/spellings.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn


class Text(nn.Module):
    def __init__(self, family: str, attention: str, **sizes: int) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(
            family,
            vocab_size=8,
            pad_token_id=0,
            num_hidden_layers=2,
            num_attention_heads=2,
            hidden_size=16,
            max_position_embeddings=32,
            use_cache=False,
            **sizes,
        )
        create: Callable[..., nn.Module] = transformers.AutoModel.from_config
        self.net = create(config, attn_implementation=attention)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        hidden: Tensor = self.net(input_ids=ids, attention_mask=mask).last_hidden_state
        return hidden


class Decoder(nn.Module):
    """DETR's way: the length comes first, and positions are added to queries and keys alone."""

    def __init__(self) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.randn(5, 1, 16))
        self.own, self.cross = nn.MultiheadAttention(16, 2), nn.MultiheadAttention(16, 2)
        self.norm = nn.LayerNorm(16)

    def forward(self, image: Tensor) -> Tensor:
        memory = image.flatten(2).permute(1, 0, 2)[..., :16]
        x = torch.cat([memory, memory[:2]])
        placed = x + self.position
        x = self.norm(x + self.own(placed, placed, x)[0])
        y: Tensor = x + self.cross(x, memory, memory)[0]
        return y.transpose(0, 1)


MODELS: dict[str, Callable[[], nn.Module]] = {
    "bert": lambda: Text("bert", "sdpa", intermediate_size=32),
    "bert_eager": lambda: Text("bert", "eager", intermediate_size=32),
    "gpt2": lambda: Text("gpt2", "eager"),
    "llama": lambda: Text("llama", "sdpa", intermediate_size=32, num_key_value_heads=1),
    "vit_torchvision": lambda: torchvision.models.VisionTransformer(8, 4, 2, 2, 16, 32),
    "vit_timm": lambda: timm.models.VisionTransformer(8, 4, embed_dim=16, depth=2, num_heads=2),
    "decoder": Decoder,
}


def export(net: nn.Module, path: Path, dynamo: bool) -> None:
    inputs = {"image": torch.randn(3, 3, 8, 8)}
    axes = {0: "batch"}
    if isinstance(net, Text):
        inputs = {"ids": torch.randint(8, (3, 7)), "mask": torch.ones(3, 7, dtype=torch.int64)}
        axes[1] = "length"
    torch.onnx.export(
        net,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        dynamic_axes=None if dynamo else dict.fromkeys(inputs, axes),
        dynamic_shapes=[axes] * len(inputs) if dynamo else None,
        opset_version=20 if dynamo else 14,  # 14 has neither layer norm nor GELU
        dynamo=dynamo,
        external_data=False,
        verbose=False,
    )


def main() -> None:
    folder = Path(sys.argv[1]) / "spellings"
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name, create in MODELS.items():
        torch.manual_seed(0)
        net = create().eval()
        for parameter in net.parameters():
            nn.init.normal_(parameter, std=0.4)  # many start as zeros or ones, which hide mistakes
        export(net, folder / f"{name}.torchscript.onnx", dynamo=False)
        export(net, folder / f"{name}.dynamo.onnx", dynamo=True)


if __name__ == "__main__":
    main()
