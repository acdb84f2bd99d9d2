"""Trains the example's digit classifier and writes it, with its samples, beside this script.

The digits are those of Alpaydin and Kaynak, "Optical Recognition of Handwritten Digits" (UCI
Machine Learning Repository, CC BY 4.0), as scikit-learn carries them, enlarged to 16x16.
"""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

SIDE = 16
HELD_OUT = 360
WORDS = "zero one two three four five six seven eight nine"


def conv(source: int, channels: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(source, channels, 3, stride, 1, bias=False), nn.BatchNorm2d(channels)
    )


class Net(nn.Module):
    """A ResNet in miniature, so that the example goes through the usual fusions."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(1, 16), nn.ReLU(), conv(16, 32, 2), nn.ReLU())
        self.block = nn.Sequential(conv(32, 32), nn.ReLU(), conv(32, 32))
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32 * 4 * 4, 10))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        scores: Tensor = self.head(functional.relu(x + self.block(x)))
        return scores


def train(images: Tensor, labels: Tensor, steps: int = 600) -> Net:
    net = Net()
    optimizer = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(images), (64,))
        left, top = torch.randint(3, (2,)).tolist()
        shifted = functional.pad(images[batch], [1] * 4)[..., top : top + SIDE, left : left + SIDE]
        optimizer.zero_grad()
        functional.cross_entropy(net(shifted), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    return net.eval()


def main() -> None:
    folder = Path(__file__).parent
    torch.manual_seed(0)
    digits = load_digits()
    small = torch.tensor(digits.images[:, None], dtype=torch.float32) / 16
    pixels = (255 * functional.interpolate(small, SIDE, mode="bilinear")).round().byte()
    images, labels = pixels / 255, torch.tensor(digits.target)
    net = train(images[:-HELD_OUT], labels[:-HELD_OUT])
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            net,
            (images[:1],),
            folder / "model.onnx",
            input_names=["image"],
            output_names=["scores"],
            dynamic_axes={"image": {0: "batch"}, "scores": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
    np.savez_compressed(folder / "calib.npz", image=images[:128].numpy())

    test, answers = images[-HELD_OUT:].numpy(), digits.target[-HELD_OUT:]
    np.savez_compressed(folder / "test.npz", image=test)
    np.savetxt(folder / "labels.txt", answers, "%d")
    for digit in (3, 7):
        first = pixels[-HELD_OUT:][list(answers).index(digit), 0]
        Image.fromarray(first.numpy()).save(folder / f"{WORDS.split()[digit]}.png")
    (folder / "classes.txt").write_text(WORDS.replace(" ", "\n") + "\n")

    scores = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"image": test})[0]
    np.savez_compressed(folder / "onnxruntime.npz", scores=scores)
    print(f"{(scores.argmax(1) == answers).sum()} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
