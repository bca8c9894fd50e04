"""Defaults that depend on the hardware."""

import torch


def uses_cuda(accelerator: object) -> bool:
    return accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()


def fastest_precision(accelerator: object) -> str:
    """bfloat16 where the hardware has it. Where it is emulated, it is slower than float32."""
    if uses_cuda(accelerator):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return "bf16-mixed" if native else "32-true"
