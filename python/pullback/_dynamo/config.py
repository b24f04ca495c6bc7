"""Takes the settings of PyTorch's tracer that programs use. None of them can change a result here."""

from .. import _config_module

cache_size_limit = recompile_limit = 8
accumulated_cache_size_limit = accumulated_recompile_limit = 256
suppress_errors = False

_config_module.close(
    __name__,
    """
    allow_empty_graphs allow_ignore_mark_dynamic allow_rnn allow_unspec_int_on_nn_module assume_static_by_default
    automatic_dynamic_local_pgo automatic_dynamic_shapes caching_precompile capture_autograd_function
    capture_dynamic_output_shape_ops capture_func_transforms capture_scalar_outputs capture_sparse_compute
    compiled_autograd dead_code_elimination debug_dir_root disable do_not_emit_runtime_asserts dynamic_shapes
    enable_compiler_collectives enable_cpp_guard_manager error_on_nested_fx_trace error_on_nested_jit_trace
    error_on_recompile fail_on_cache_limit_hit fail_on_recompile_limit_hit fake_tensor_cache_enabled
    force_nn_module_property_static_shapes force_parameter_static_shapes guard_nn_modules ignore_logger_methods
    ignore_logging_functions inline_inbuilt_nn_modules log_compilation_metrics log_file_name nested_graph_breaks
    numpy_default_float numpy_default_int optimize_ddp optimize_ddp_lazy_compile raise_on_ctx_manager_usage
    reorderable_logging_functions replay_record_enabled repro_after repro_level rewrite_assert_with_torch_assert
    run_gc_after_compile skip_fsdp_guards skip_fwd_side_effects_in_bwd_under_checkpoint skip_nnmodule_hook_guards
    specialize_float specialize_int trace_autograd_ops trace_numpy use_numpy_random_stream verbose verify_correctness
    """,
)
