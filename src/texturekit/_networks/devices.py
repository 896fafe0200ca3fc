"""Where a network runs, and in what precision."""

import torch

from texturekit._runtime.typing import Device


def choose_device(device: Device = None) -> torch.device:
    """Return `device` if this machine has it. None means the GPU if there is one."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        return gpu or torch.device("cpu")
    valid = ["cpu"]
    if gpu:
        valid += [gpu.type, *(f"{gpu.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if str(device) not in valid:
        raise ValueError(f"device must be one of {', '.join(valid)} here; got {device!r}")
    return torch.device(device)


def select_fast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the hardware supports it. Emulation is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = (
            device.type == "cpu"
            and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
            and torch.cpu._is_avx512_bf16_supported()
        )
    return torch.bfloat16 if is_native else torch.float32
