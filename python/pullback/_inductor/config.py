"""Takes the settings of PyTorch's code generator that programs use. None of them can change a result here."""

from .. import _config_module

cpp = _config_module.group(
    f"{__name__}.cpp",
    """
    cxx descriptive_names dynamic_threads enable_concat_linear enable_floating_point_contract_flag
    enable_grouped_gemm_template enable_kernel_profile enable_tiling_heuristics enable_unsafe_math_opt_flag
    min_chunk_size simdlen threads vec_isa_ok weight_prepack
    """,
)
trace = _config_module.group(f"{__name__}.trace", "debug_dir debug_log enabled fx_graph graph_diagram output_code")
triton = _config_module.group(
    f"{__name__}.triton",
    """
    autotune_at_compile_time autotune_pointwise cooperative_reductions cudagraph_dynamic_shape_warn_limit
    cudagraph_skip_dynamic_graphs cudagraph_support_input_mutation cudagraph_trees cudagraphs descriptive_names
    multi_kernel persistent_reductions store_cubin unique_kernel_names use_block_ptr
    """,
)

_config_module.close(
    __name__,
    """
    aggressive_fusion allow_buffer_reuse assert_indirect_indexing autotune_in_subproc autotune_local_cache
    autotune_remote_cache benchmark_fusion benchmark_kernel combo_kernels compile_threads comprehensive_padding
    conv_1x1_as_mm coordinate_descent_check_all_directions coordinate_descent_search_radius coordinate_descent_tuning
    cpp_wrapper cpu_backend debug deterministic disable_progress emulate_precision_casts
    enable_auto_functionalized_v2 epilogue_fusion fallback_random force_disable_caches force_fuse_int_mm_with_mul
    force_layout_optimization freezing freezing_discard_parameters fx_graph_cache fx_graph_remote_cache graph_partition
    inplace_buffers keep_output_stride layout_optimization max_autotune max_autotune_conv_backends max_autotune_gemm
    max_autotune_gemm_backends max_autotune_gemm_search_space max_autotune_pointwise max_fusion_size memory_planning
    nan_asserts online_softmax pattern_matcher permute_fusion profiler_mark_wrapper_call prologue_fusion
    realize_opcount_threshold realize_reads_threshold reorder_for_compute_comm_overlap reorder_for_locality
    reorder_for_peak_memory search_autotune_cache shape_padding size_asserts split_reductions use_fast_math
    use_mixed_mm verbose_progress worker_start_method
    """,
)
