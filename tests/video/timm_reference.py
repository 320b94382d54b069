"""Writes timm_features.npy, which is what the publisher's implementation makes of `pictures`.

It needs `pip install timm`, which the tests do not: python tests/video/timm_reference.py
"""

from pathlib import Path

import numpy as np

FEATURES = Path(__file__).with_name("timm_features.npy")


def pictures():
    """Two in colour, with patterns at many scales. One side is odd after three halvings."""
    y, x, colour = np.indices((168, 224, 3))
    rings = np.sin((x - 90) ** 2 / 400 + (y - 70) ** 2 / (250 + 90 * colour))
    tiles = (x // (9 + colour) + y // 23) % 3 * x / 448
    return np.stack([0.5 + rings / 2, tiles]).astype(np.float32)


if __name__ == "__main__":
    import timm
    import torch

    model = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True).eval()
    x = (pictures() - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        maps = model.forward_features(torch.tensor(x, dtype=torch.float32).permute(0, 3, 1, 2))
    np.save(FEATURES, maps.mean((2, 3)).numpy())
    print(f"wrote {FEATURES} with timm {timm.__version__}")
