import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The first example includes JIT compilation, so there is no deadline.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# huggingface_hub passes this timeout to poll(), which overflows above 24 days.
if timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT"):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(timeout), 24 * 3600))


@pytest.fixture(scope="session")
def real_data():
    """A function that returns a path under TEXTUREKIT_DATA, or skips the test if it is unset."""

    def get_data_path(name):
        directory = os.environ.get("TEXTUREKIT_DATA")
        if not directory:
            pytest.skip("TEXTUREKIT_DATA is not set")
        return Path(directory, name)

    return get_data_path


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    """Keep unpacked archives out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTUREKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def random_inception(tmp_path_factory):
    """A directory with random Inception weights under the FID checkpoint's file name."""
    import torch
    from pyiqa.archs.inception import FID_WEIGHTS_URL
    from torchvision.models import inception_v3

    torch.manual_seed(0)
    network = inception_v3(num_classes=1008, aux_logits=False, init_weights=False)
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):  # Prevents vanishing activations.
            torch.nn.init.kaiming_normal_(module.weight)
    directory = tmp_path_factory.mktemp("weights")
    torch.save(network.state_dict(), directory / FID_WEIGHTS_URL.rpartition("/")[2])
    return directory
