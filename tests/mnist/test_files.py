"""Reading IDX files as users have them, and downloading them from a server on loopback."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest

from slippery_envs.envs.mnist_files import MIRROR_VARIABLE, PUBLISHED_MD5, Checksums, is_other_data, load_split
from slippery_envs.errors import SlipperyError
from tests.mnist.made_up import examples, idx, write_split

IMAGES, LABELS = examples(20)
SQUARE = IMAGES.reshape(-1, 28, 28)


@pytest.mark.parametrize("name", ["t10k-images-idx3-ubyte.gz", "t10k-images-idx3-ubyte", "t10k-images.idx3-ubyte"])
def test_an_unpacked_file_is_the_same_data(tmp_path, name):
    images, _ = write_split(tmp_path, "t10k", 20)
    packed = load_split("t10k", tmp_path)
    images.unlink()
    (tmp_path / name).write_bytes(idx(SQUARE))
    for split in (packed, load_split("t10k", str(tmp_path))):
        assert np.array_equal(split.images, IMAGES) and np.array_equal(split.labels, LABELS)
        assert list(split.hashes.values()) == [hashlib.md5(idx(array)).hexdigest() for array in (SQUARE, LABELS)]
        assert is_other_data(split.hashes)


@pytest.mark.parametrize(
    ("which", "content", "cause"),
    [
        (0, gzip.compress(idx(SQUARE))[:-100], "cut short"),
        (0, idx(SQUARE)[:-1], "cut short of the 20 items"),
        (0, idx(SQUARE) + b"\0", "goes on after the 20 items"),
        (0, b"", "cut short"),
        (0, gzip.compress(idx(SQUARE))[:-8] + bytes(8), "CRC check failed"),
        (0, b"<html>This page has moved</html>", "not an IDX file of 28 x 28 images"),
        (0, idx(LABELS), "not an IDX file of 28 x 28 images"),
        (0, idx(IMAGES.reshape(-1, 14, 56)), "not an IDX file of 28 x 28 images"),
        (0, idx(SQUARE[:0]), "from 1 to 1,000,000 items"),
        (1, b"\0\0\x08\x01\xff\xff\xff\xff", "from 1 to 1,000,000 items"),
        (1, idx(SQUARE), "not an IDX file of labels"),
        (1, idx(LABELS[:19]), "has 20 images, but .* has 19 labels"),
        (1, idx(np.full(20, 26, np.uint8)), "but one is 26"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, which, content, cause):
    path = write_split(tmp_path, "t10k", 20)[which]
    path.write_bytes(content)
    with pytest.raises(SlipperyError, match=cause) as refusal:
        load_split("t10k", tmp_path)
    assert str(path) in str(refusal.value)


def test_a_missing_folder_or_file_says_what_to_put_where(tmp_path):
    with pytest.raises(SlipperyError, match=r"no folder .*Put train-images-idx3-ubyte.gz and train-labels.* in .*typo"):
        load_split("train", tmp_path / "typo")
    write_split(tmp_path, "train", 20)[1].unlink()
    with pytest.raises(SlipperyError, match=r"lacks train-labels-idx1-ubyte. Put train-labels-idx1-ubyte.gz, from"):
        load_split("train", tmp_path)


def test_with_no_network_and_no_folder_the_message_says_what_to_put_where(tmp_path):
    with pytest.raises(SlipperyError) as refusal:
        load_split("t10k")
    for words in ("refused", "t10k-labels-idx1-ubyte.gz", str(tmp_path / "cache/mnist"), "SLIPPERY_MNIST"):
        assert words in str(refusal.value)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The served files, whose checksums stand in for the published ones, and the paths asked for so far."""
    files, requests = write_split(tmp_path / "served", "t10k", 20), []
    for path in files:
        monkeypatch.setitem(PUBLISHED_MD5, path.stem, Checksums(hashlib.md5(path.read_bytes()).hexdigest(), ""))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=files[0].parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        yield files, requests
        server.shutdown()


def test_a_download_happens_once_and_mends_a_damaged_copy(mirror, tmp_path):
    files, requests = mirror
    for _ in range(2):
        assert np.array_equal(load_split("t10k").images, IMAGES)
    assert requests == [f"/{path.name}" for path in files]
    (tmp_path / "cache/mnist" / files[1].name).write_bytes(b"damaged")
    assert np.array_equal(load_split("t10k").labels, LABELS)
    assert requests[2:] == [f"/{files[1].name}"]


def test_a_download_with_the_wrong_checksum_is_not_kept(mirror, tmp_path):
    write_split(tmp_path / "served", "t10k", 20, seed=1)
    with pytest.raises(SlipperyError, match="wrong checksum"):
        load_split("t10k")
    assert not list((tmp_path / "cache/mnist").iterdir())
    with pytest.raises(SlipperyError, match="404"):
        load_split("train")
