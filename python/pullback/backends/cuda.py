"""Settings for CUDA, which change nothing."""

from types import SimpleNamespace

from .._compat import accelerator as _accelerator

matmul = SimpleNamespace(
    allow_tf32=False,
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
    allow_fp16_accumulation=False,
    fp32_precision="none",
)

is_built = flash_sdp_enabled = mem_efficient_sdp_enabled = cudnn_sdp_enabled = _accelerator.is_available
enable_flash_sdp = enable_mem_efficient_sdp = enable_math_sdp = enable_cudnn_sdp = _accelerator.do_nothing
sdp_kernel = _accelerator.unchanged
