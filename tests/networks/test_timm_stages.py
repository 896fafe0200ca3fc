import numpy as np
import pytest
import timm
import torch
from skimage import data

import texturekit as tk


@pytest.mark.parametrize("name", ["pit_ti_224", "coat_lite_tiny"])
def test_default_layers_match_timm_intermediates(name):
    model, image = timm.create_model(name).eval(), data.brick()[:224, :224]
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    inputs = (torch.tensor(image)[None, None] / 255 - mean) / std
    features = tk.Deep(model, pooling="mean", negative=False)(image)
    stages = [each for each in model.feature_info if each["reduction"] <= 16]
    assert len(features) == sum(each["num_chs"] for each in stages)
    if hasattr(model, "forward_intermediates"):
        with torch.no_grad():
            maps = model.forward_intermediates(inputs, intermediates_only=True)[: len(stages)]
        expected = torch.cat([each[0].mean(dim=(1, 2)) for each in maps])
        np.testing.assert_allclose(features, expected, atol=1e-4)


def test_descriptor_saved_in_format_1_keeps_its_layers():
    state = tk.Deep(timm.create_model("pit_ti_224"), negative=False).__getstate__().copy()
    del state["channel_axis"]
    descriptor = tk.Deep.__new__(tk.Deep)
    descriptor.__setstate__(state)
    assert descriptor.n_features == 64 + 4 + 128 + 8


@pytest.mark.parametrize("name", ["test_vit", "maxvit_pico_rw_256"])
def test_model_with_custom_img_size_is_accepted(name):
    assert np.isfinite(tk.Deep(timm.create_model(name, img_size=96))(data.brick()[:99, :50])).all()
