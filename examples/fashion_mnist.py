"""Trains a small convolutional net on Fashion-MNIST, from Debian's package `dataset-fashion-mnist`.

python examples/fashion_mnist.py [FOLDER]
"""

import gzip
import sys
from pathlib import Path

import pullback as pb
from pullback import nn
from pullback.utils.data import DataLoader, TensorDataset

EPOCHS = 2


def read(folder, part):
    """The files are in the IDX format: a header, and then one byte for each pixel or label."""

    def values(name, header):
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return pb.frombuffer(data, dtype=pb.uint8, offset=header)

    return TensorDataset(values("images-idx3", 16).view(-1, 1, 28, 28) / 255, values("labels-idx1", 8).long())


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())


@pb.no_grad()
def accuracy(model, dataset):
    model.eval()
    right = sum((model(images).argmax(1) == labels).sum() for images, labels in DataLoader(dataset, batch_size=500))
    return right.item() / len(dataset)


def main(folder="/usr/share/datasets/fashion-mnist"):
    pb.manual_seed(0)
    train, test = read(Path(folder), "train"), read(Path(folder), "t10k")
    loader = DataLoader(train, batch_size=128, shuffle=True)
    model = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    optimizer = pb.optim.AdamW(model.parameters())
    scheduler = pb.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=5e-3, total_steps=EPOCHS * len(loader))
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            scheduler.step()
        print(f"epoch {epoch}: test accuracy {accuracy(model, test):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
