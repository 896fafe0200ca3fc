"""Everything that imports pyiqa, which is optional and licensed for non-commercial use only."""

from texturekit._runtime.extras import require_extra

with require_extra("iqa"):
    from pyiqa.default_model_configs import DEFAULT_CONFIGS

    from texturekit.quality._iqa.models import IqaModel, load_inception, load_model
    from texturekit.quality._iqa.weights import resolve_weights_directory

__all__ = [
    "DEFAULT_CONFIGS",
    "IqaModel",
    "load_inception",
    "load_model",
    "resolve_weights_directory",
]
