import pytest
import torch
from hypothesis import HealthCheck, settings

import tilewright
from tilewright._machine import has_cuda

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not has_cuda(), reason="there is no CUDA device"))


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="also test tensors of more than 2^31 elements")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    """The CPU with its best ISA, and CUDA."""
    return torch.device(request.param)


@pytest.fixture(params=[*tilewright.available_isas(), CUDA])
def backend(request):
    """The device, for each ISA in turn and CUDA."""
    if request.param == "cuda":
        yield torch.device("cuda")
    else:
        with tilewright.limit_isa(request.param):
            yield torch.device("cpu")


@pytest.fixture
def cuda():
    if not has_cuda():
        pytest.skip("there is no CUDA device")
    return torch.device("cuda")
