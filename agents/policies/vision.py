"""Image features from a pretrained encoder."""

import functools
import math
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional

from textgym.agents.policies.layers.linear import has_bfloat16
from textgym.compiled import Array
from textgym.data.corpus import DataConfig, load_corpus
from textgym.data.features import FeatureCache
from textgym.errors import InputError
from textgym.storage.hub import pretrained

_AT_ONCE = 8  # images: few enough for a layer's activations to stay in the processor's cache


def extract_features(config: DataConfig, device: torch.device) -> None:
    """Store the features of the data's images that are not stored yet, showing a progress bar."""
    from tqdm import tqdm

    if not config.has_images or config.features:
        return
    cache = FeatureCache(config, config.data, load_corpus(config).image_names())
    if (done := cache.done()) < len(cache.names):
        _check_readable(cache.files[done:])
        encode = image_encoder(config.encoder, config.grid, device)
        with tqdm(desc="Image features", total=len(cache.names), initial=done, unit="image", mininterval=1) as bar:
            for done in cache.fill(lambda rows: encode(cache.files[rows.start : rows.stop])):
                bar.update(done - bar.n)


@functools.lru_cache(maxsize=1)
def image_encoder(name: str, grid: int, device: torch.device) -> Callable[[Sequence[Path]], Array]:
    """From image files to (images, 1 + grid * grid, width): the whole image, then its regions row by row."""
    processor, model = (pretrained(loader, name, "vision") for loader in ("AutoImageProcessor", "AutoModel"))
    dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
    model = getattr(model, "vision_model", model).to(device, dtype).eval()

    @torch.no_grad()
    def encode(files: Sequence[Path]) -> Array:
        parts = []
        for start in range(0, len(files), _AT_ONCE):
            pixels = processor([_read_image(file) for file in files[start : start + _AT_ONCE]], return_tensors="pt")
            parts.append(_regions(model(pixels["pixel_values"].to(device, dtype)).last_hidden_state.float(), grid))
        return torch.cat(parts).numpy(force=True)

    return encode


def _regions(states: Tensor, grid: int) -> Tensor:
    """From a convolutional network's (B, C, H, W), or a transformer's (B, class tokens + patches, C)."""
    if states.dim() == 4:
        whole, patches = states.mean((2, 3)), states
    else:
        side = math.isqrt(states.shape[1])
        whole = states[:, 0] if states.shape[1] > side * side else states.mean(1)
        patches = states[:, -side * side :].mT.unflatten(2, (side, side))
    return torch.cat([whole[:, None], functional.adaptive_avg_pool2d(patches, grid).flatten(2).mT], 1)


def _check_readable(files: Sequence[Path]) -> None:
    """Name every file that is no image at all, before the slow work starts."""
    unreadable = []
    for file in files:
        try:
            Image.open(file).close()
        except OSError, Image.DecompressionBombError:
            unreadable.append(str(file))
    if unreadable:
        listed = textwrap.shorten(", ".join(unreadable), 2000, placeholder=" ...")
        raise InputError(f"{listed} cannot be read. Replace each, or remove its captions.")


def _read_image(path: Path) -> Any:
    try:
        with Image.open(path.expanduser()) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"The image {path} cannot be read ({error}).") from None
