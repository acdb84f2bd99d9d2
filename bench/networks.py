"""The networks that the benchmarks and model tests use, and their export to ONNX.

usage: networks.py FOLDER NAME...

Names that end in ".a1_in1k" are timm's trained weights, from Hugging Face; their files are
named without that ending. The others have seeded random weights and need no download. Every
file has one input, "input", and one output, "output", with a dynamic batch.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 30522
TOKENS = 128


def images(height: int, width: int, batch: int) -> Tensor:
    """Noise with detail at every scale, as photographs have: white noise pools to a constant."""
    octaves = [torch.randn(batch, 3, side, side) for side in (1, 4, 16, 64)]
    x = torch.randn(batch, 3, height, width)
    for octave in octaves:
        x += 2 * functional.interpolate(octave, (height, width), mode="bilinear")
    return x / 3


def tokens(batch: int) -> Tensor:
    return torch.randint(VOCABULARY, (batch, TOKENS))


def conv(source: int, channels: int, size: int, stride: int, activation: nn.Module) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(source, channels, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(channels),
        activation,
    )


class UNet(nn.Module):
    """Ronneberger et al.'s U-Net, padded and with batch norm, from 32 to 512 channels."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList(map(self.stage, [3, *widths], widths))
        self.bottom = self.stage(256, 512)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in reversed(widths))
        self.up = nn.ModuleList(self.stage(2 * w, w) for w in reversed(widths))
        self.head = nn.Conv2d(32, 2, 1)

    @staticmethod
    def stage(source: int, channels: int) -> nn.Module:
        return nn.Sequential(
            conv(source, channels, 3, 1, nn.ReLU()), conv(channels, channels, 3, 1, nn.ReLU())
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(stage(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for grow, stage in zip(self.grow, self.up, strict=True):
            x = stage(torch.cat([skips.pop(), grow(x)], 1))
        scores: Tensor = self.head(x)
        return scores


def silu_conv(source: int, channels: int, size: int = 1, stride: int = 1) -> nn.Module:
    return conv(source, channels, size, stride, nn.SiLU())


class CrossStage(nn.Module):
    """Half of the channels go through bottlenecks, and half go round them."""

    def __init__(self, source: int, channels: int, depth: int, residual: bool = True) -> None:
        super().__init__()
        half = channels // 2
        self.residual = residual
        self.enter = silu_conv(source, half)
        self.bypass = silu_conv(source, half)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(silu_conv(half, half), silu_conv(half, half, 3)) for _ in range(depth)
        )
        self.leave = silu_conv(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.enter(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y) if self.residual else bottleneck(y)
        joined: Tensor = self.leave(torch.cat([y, self.bypass(x)], 1))
        return joined


class Detector(nn.Module):
    """A detector with YOLOv5s's proportions: CSP backbone, pyramid pooling, two-way neck."""

    def __init__(self) -> None:
        super().__init__()
        self.to8 = nn.Sequential(
            silu_conv(3, 32, 3, 2),
            silu_conv(32, 64, 3, 2),
            CrossStage(64, 64, 1),
            silu_conv(64, 128, 3, 2),
            CrossStage(128, 128, 2),
        )
        self.to16 = nn.Sequential(silu_conv(128, 256, 3, 2), CrossStage(256, 256, 3))
        self.to32 = nn.Sequential(
            silu_conv(256, 512, 3, 2), CrossStage(512, 512, 1), silu_conv(512, 256)
        )
        self.top32 = nn.Sequential(silu_conv(1024, 512), silu_conv(512, 256))
        self.top16 = nn.Sequential(CrossStage(512, 256, 1, False), silu_conv(256, 128))
        self.out8 = CrossStage(256, 128, 1, False)
        self.from8 = silu_conv(128, 128, 3, 2)
        self.out16 = CrossStage(256, 256, 1, False)
        self.from16 = silu_conv(256, 256, 3, 2)
        self.out32 = CrossStage(512, 512, 1, False)
        self.heads = nn.ModuleList(nn.Conv2d(width, 255, 1) for width in (128, 256, 512))

    def forward(self, x: Tensor) -> Tensor:
        x8 = self.to8(x)
        x16 = self.to16(x8)
        pyramid = [self.to32(x16)]
        for _ in range(3):
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, 1, 2))
        top32 = self.top32(torch.cat(pyramid, 1))
        top16 = self.top16(torch.cat([functional.interpolate(top32, scale_factor=2.0), x16], 1))
        out8 = self.out8(torch.cat([functional.interpolate(top16, scale_factor=2.0), x8], 1))
        out16 = self.out16(torch.cat([self.from8(out8), top16], 1))
        out32 = self.out32(torch.cat([self.from16(out16), top32], 1))
        maps = zip(self.heads, (out8, out16, out32), strict=True)
        return torch.cat([head(out).flatten(2) for head, out in maps], 2).sigmoid()


class Encoder(nn.Module):
    """BERT, from token ids to the last hidden state."""

    def __init__(self, layers: int, width: int) -> None:
        from transformers import BertConfig, BertModel  # slow to import

        super().__init__()
        config = BertConfig.from_dict(
            {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width}
        )
        self.bert: nn.Module = BertModel(config, add_pooling_layer=False)

    def forward(self, ids: Tensor) -> Tensor:
        hidden: Tensor = self.bert(input_ids=ids).last_hidden_state
        return hidden


class FromPixels(nn.Module):
    """ResNet-50 for decoded images as they are: uint8, channels last."""

    def __init__(self) -> None:
        super().__init__()
        self.net: nn.Module = torchvision.models.resnet50()

    def forward(self, pixels: Tensor) -> Tensor:
        scores: Tensor = self.net((pixels.permute(0, 3, 1, 2).float() - 114) / 58)
        return scores


def pixels(batch: int) -> Tensor:
    return (
        (58 * images(224, 224, batch) + 114).clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()
    )


def vision_transformer() -> nn.Module:
    net: nn.Module = torchvision.models.vit_b_16()
    nn.init.normal_(net.get_parameter("heads.head.weight"), std=0.02)  # torchvision's is zero
    return net


def trained(name: str) -> nn.Module:
    import timm  # slow to import

    return timm.create_model(name, pretrained=True)


@dataclass(frozen=True)
class Network:
    create: Callable[[], nn.Module]
    draw: Callable[[int], Tensor] = partial(images, 224, 224)
    is_trained: bool = False

    @torch.no_grad()
    def load(self) -> nn.Module:
        """The network in evaluation mode. Every call gives the same weights."""
        torch.manual_seed(0)
        net = self.create().eval()
        norms = [m for m in net.modules() if isinstance(m, nn.BatchNorm2d)]
        if norms and not self.is_trained:
            for norm in norms:
                # With zero shifts a deep random network is chaotic: rounding errors grow with
                # every layer, until its outputs are of no use for checking an engine.
                norm.weight.uniform_(0.4, 0.8)
                norm.bias.uniform_(0.2, 0.8)
                norm.momentum = 1.0
                norm.train()
            net(self.draw(8))  # the statistics of this batch keep activations in range
        return net.eval()

    def samples(self, batch: int, seed: int = 1) -> Tensor:
        torch.manual_seed(seed)
        return self.draw(batch)

    def export(self, net: nn.Module, path: Path) -> None:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                net,
                (self.samples(2),),
                path,
                input_names=["input"],
                output_names=["output"],
                dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
                opset_version=17,
                dynamo=False,  # ten times as quick
            )


NETWORKS = {
    "resnet18.a1_in1k": Network(partial(trained, "resnet18.a1_in1k"), is_trained=True),
    "resnet50.a1_in1k": Network(partial(trained, "resnet50.a1_in1k"), is_trained=True),
    "resnet18": Network(torchvision.models.resnet18),
    "resnet50": Network(torchvision.models.resnet50),
    "resnet50_uint8": Network(FromPixels, pixels),
    "vgg16": Network(torchvision.models.vgg16),
    "mobilenet_v2": Network(torchvision.models.mobilenet_v2),
    "vit_b_16": Network(vision_transformer),
    "bert": Network(partial(Encoder, 12, 768), tokens),
    "minilm": Network(partial(Encoder, 6, 384), tokens),
    "densenet121": Network(torchvision.models.densenet121),
    "regnet_y_1_6gf": Network(torchvision.models.regnet_y_1_6gf),
    "efficientnet_b0": Network(torchvision.models.efficientnet_b0),
    "unet": Network(UNet, partial(images, 256, 256)),
    "yolo": Network(Detector, partial(images, 640, 640)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Export networks to FOLDER/NAME.onnx.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=NETWORKS)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        network, path = NETWORKS[name], args.folder / f"{name.partition('.')[0]}.onnx"
        network.export(network.load(), path)
        print(path)


if __name__ == "__main__":
    main()
