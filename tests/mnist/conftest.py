import socket

import pytest

from slippery_envs.envs.mnist_files import FOLDER_VARIABLE, MIRROR_VARIABLE
from tests.mnist.made_up import PROTOCOL, write_split


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """No test sees the user's data or the real mirror: downloads meet a port of ours on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
        monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
        yield


@pytest.fixture
def digits(tmp_path, monkeypatch):
    """A user's folder, with made-up data in the folder that the variable names, and a protocol in digits.toml."""
    folder = tmp_path / "private-data"
    write_split(folder, "train", 200)
    write_split(folder, "t10k", 50)
    (tmp_path / "digits.toml").write_text(PROTOCOL)
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
    monkeypatch.chdir(tmp_path)
    return folder
