import pytest


@pytest.fixture(params=["NUMPY", "TORCH"])
def torch_arrays(request, monkeypatch):
    """Runs a test with the arrays that torch's rules get on a CPU, and with those that they get on a GPU."""
    pytest.importorskip("torch")
    from slippery_envs.baselines import torch_adapter, torch_arrays

    monkeypatch.setattr(torch_adapter, "arrays_for", lambda _: getattr(torch_arrays, request.param))
