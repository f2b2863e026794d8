"""MNIST's IDX files, from a folder that the user names or downloaded."""

import functools
import gzip
import hashlib
import math
import os
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from slippery_envs.errors import SlipperyError

FOLDER_VARIABLE, MIRROR_VARIABLE = "SLIPPERY_MNIST", "SLIPPERY_MNIST_MIRROR"
MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
SPLITS = ("train", "t10k")
SIDE, CLASSES, MAX_IMAGES = 28, 10, 1_000_000
PIXELS = SIDE * SIDE
_GZIP_MAGIC, _UNSIGNED_BYTES = b"\x1f\x8b", 0x800


class Checksums(NamedTuple):
    packed: str
    unpacked: str


PUBLISHED_MD5 = {
    "train-images-idx3-ubyte": Checksums("f68b3c2dcbeaaa9fbdd348bbdeb94873", "6bbc9ace898e44ae57da46a324031adb"),
    "train-labels-idx1-ubyte": Checksums("d53e105ee54ea40749a09fcbcd1e9432", "a25bea736e30d166cdddb491f175f624"),
    "t10k-images-idx3-ubyte": Checksums("9fb629c4189551a2d022fa330f9573f3", "2646ac647ad5339dbf082846283269ea"),
    "t10k-labels-idx1-ubyte": Checksums("ec29112dd5afa0611ce80d1b7f02629c", "27ae3e4e09519cfbb04c329615203637"),
}


class Split(NamedTuple):
    images: np.ndarray  # bytes, with a row for each
    labels: np.ndarray
    hashes: dict[str, str]  # the MD5 of each file, unpacked, so that packing does not change what the data is


def is_other_data(hashes: dict[str, str]) -> bool:
    """Whether a record's `data` has other content under the name of one of MNIST's files."""
    return any(hashes[name] != PUBLISHED_MD5[name].unpacked for name in hashes.keys() & PUBLISHED_MD5.keys())


def load_split(split: str, folder: str | os.PathLike[str] | None = None) -> Split:
    """A named folder is read as it is. Without one, the files are downloaded once and checked each time."""
    if split not in SPLITS:
        raise SlipperyError(f"A split is {' or '.join(map(repr, SPLITS))}, not {split!r}")
    names = [f"{split}-images-idx3-ubyte", f"{split}-labels-idx1-ubyte"]
    folder = folder or os.environ.get(FOLDER_VARIABLE)
    images_file, labels_file = _located(names, Path(folder).expanduser().absolute()) if folder else _downloaded(names)
    images, images_hash = _read(images_file, (SIDE, SIDE), _stamp(images_file))
    labels, labels_hash = _read(labels_file, (), _stamp(labels_file))
    if len(images) != len(labels):
        raise SlipperyError(f"{images_file} has {len(images):,} images, but {labels_file} has {len(labels):,} labels")
    if labels.max() >= CLASSES:
        raise SlipperyError(f"{labels_file}: labels run from 0 to {CLASSES - 1}, but one is {labels.max()}")
    return Split(images.reshape(-1, PIXELS), labels, dict(zip(names, (images_hash, labels_hash), strict=True)))


def _located(names: list[str], folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise SlipperyError(f"There is no folder {folder}. {_where_to_put(names, folder)}")
    # Some unpackers, and some copies on the web, have a dot before "idx".
    spellings = [[folder / f"{name}.gz", folder / name, folder / name.replace("-idx", ".idx")] for name in names]
    found = [next(filter(Path.is_file, paths), None) for paths in spellings]
    if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
        raise SlipperyError(f"{folder} lacks {' and '.join(missing)}. {_where_to_put(missing, folder)}")
    return list(filter(None, found))


def _downloaded(names: list[str]) -> list[Path]:
    import pooch

    cache = platformdirs.user_cache_path("slippery-envs") / "mnist"
    paths = []
    for name in names:
        url = f"{_mirror()}{name}.gz"
        try:
            paths.append(Path(pooch.retrieve(url, f"md5:{PUBLISHED_MD5[name].packed}", f"{name}.gz", cache)))
        except (OSError, ValueError) as error:
            is_mismatch = "does not match the known hash" in str(error)
            cause = "what came has the wrong checksum" if is_mismatch else _short(error)
            raise SlipperyError(
                f"Cannot download {url}: {cause}. {_where_to_put(names, cache)} "
                f"Or name a folder that has them in the variable {FOLDER_VARIABLE} or the argument `folder`."
            ) from None
    return paths


def _short(error: BaseException) -> str:
    """The first cause, since the layers above it only repeat the address."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return str(error)


def _mirror() -> str:
    return f"{(os.environ.get(MIRROR_VARIABLE) or MIRROR).rstrip('/')}/"


def _where_to_put(names: list[str], folder: Path) -> str:
    return f"Put {' and '.join(f'{name}.gz' for name in names)}, from {_mirror()}, in {folder}."


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


@functools.lru_cache(maxsize=len(PUBLISHED_MD5))
def _read(path: Path, item_shape: tuple[int, ...], stamp: object) -> tuple[np.ndarray, str]:
    """The array, which all environments of a process share, and its hash. `stamp` renews the cache."""
    layout = struct.Struct(f">{2 + len(item_shape)}I")
    try:
        with path.open("rb") as raw:
            # Told by content, since browsers unpack a download and keep its name.
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            head = file.read(layout.size)
            magic, count, *shape = layout.unpack(head)
            if magic != _UNSIGNED_BYTES + 1 + len(item_shape) or tuple(shape) != item_shape:
                wanted = f"{SIDE} x {SIDE} images" if item_shape else "labels"
                raise SlipperyError(f"{path}: not an IDX file of {wanted}")
            if not 0 < count <= MAX_IMAGES:
                raise SlipperyError(f"{path}: a split has from 1 to {MAX_IMAGES:,} items, not {count:,}")
            size = count * math.prod(item_shape)
            body = file.read(size + 1)
    except (EOFError, struct.error):
        raise SlipperyError(f"{path}: the file is cut short") from None
    except (OSError, zlib.error) as error:
        raise SlipperyError(f"{path}: cannot be read: {error}") from None
    if len(body) != size:
        fault = "is cut short of" if len(body) < size else "goes on after"
        raise SlipperyError(f"{path}: the file {fault} the {count:,} items that its header counts")
    code = hashlib.md5(head + body, usedforsecurity=False).hexdigest()
    return np.frombuffer(body, np.uint8).reshape(count, *item_shape), code
