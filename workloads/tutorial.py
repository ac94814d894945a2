"""Trains a small convolutional classifier on random images. docs/tutorial.md makes it faster."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pinned", action="store_true", help="keep the images in pinned memory")
args = parser.parse_args()

torch.manual_seed(0)
layers: list[nn.Module] = []
for inputs, outputs in ((3, 64), (64, 128), (128, 256), (256, 256)):
    layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
images, labels = torch.randn(128, 3, 224, 224), torch.randint(10, (128,), device="cuda")
if args.pinned:
    images = images.pin_memory()

for _ in range(30):
    loss = nn.functional.cross_entropy(model(images.to("cuda", non_blocking=True)), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
torch.cuda.synchronize()
