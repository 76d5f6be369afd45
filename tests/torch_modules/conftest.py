import pytest


@pytest.fixture(scope="session")
def other_device():
    """A GPU, or else PyTorch's lazy device, whose tensors NumPy cannot read either."""
    torch = pytest.importorskip("torch")
    if torch.cuda.is_available():
        return "cuda"
    pytest.importorskip("torch._lazy.ts_backend").init()
    return "lazy"
