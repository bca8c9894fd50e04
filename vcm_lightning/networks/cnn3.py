"""The steel paper's small network: three convolutions, two dense layers and the output."""

from torch import Tensor, nn


class Cnn3(nn.Module):
    """Takes any image size. The paper gives no widths; these are light enough for a CPU."""

    def __init__(self, num_classes: int, planes: int = 3) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(planes, 16, 6, stride=3, padding=2, bias=False),
            # Pooling before the normalisation leaves that a quarter of the work.
            nn.MaxPool2d(2, ceil_mode=True),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 5, stride=2, padding=2, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 5, stride=2, padding=2, bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(inplace=True),
        )
        self.classifier = nn.Sequential(
            nn.Linear(64, 128),
            nn.ReLU(inplace=True),
            nn.Linear(128, 64),
            nn.ReLU(inplace=True),
            nn.Linear(64, num_classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images).mean((2, 3)))
