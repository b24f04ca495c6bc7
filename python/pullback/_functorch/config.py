"""The partitioner's settings. A compiled function reads the budget at its first call; the others change nothing."""

from .. import _config_module

activation_memory_budget = 1.0

_config_module.close(
    __name__,
    """
    activation_memory_budget_runtime_estimator activation_memory_budget_solver aggressive_recomputation
    backward_pass_autocast ban_recompute_long_fusible_chains ban_recompute_materialized_backward
    ban_recompute_not_in_allowlist ban_recompute_reductions ban_recompute_used_far_apart cse debug_assert
    debug_partitioner donated_buffer enable_autograd_cache enable_remote_autograd_cache functionalize_rng_ops
    max_dist_from_bw recompute_views treat_parameters_as_free_to_save view_replay_for_aliased_outputs
    """,
)
