!> linreg for Fortran: the one module that programs use. docs/fortran.md is its manual.
module linreg
  use linreg_c
  use linreg_errors, only: linreg_message
  use linreg_arrays, only: linreg_array, linreg_view_of, linreg_labels_of, linreg_borrow, linreg_on_device, &
                           linreg_device_array, linreg_i32, linreg_i64, linreg_csr, linreg_csc
  use linreg_handles, only: linreg_device_handle, linreg_team, linreg_cpu, linreg_cuda, c_device_free, c_team_free, &
                            assignment(=)
  use linreg_mpi_teams
  use linreg_option_types, only: linreg_options, linreg_descent_options, linreg_summary_options, &
                                 linreg_ridge_options, linreg_group_options, linreg_rolling_options
  use linreg_members, only: linreg_terms, linreg_dependency, linreg_group_fits, linreg_effects
  use linreg_results, only: linreg_result, linreg_covariance, linreg_explain
  use linreg_routines
  use linreg_penalty_types, only: linreg_lasso_options, linreg_constraints
  use linreg_penalties
  use linreg_accumulators
  use linreg_factorizations
  use linreg_queued, only: linreg_queued_gradient, linreg_queued_predict, linreg_queued_check
  implicit none
  private :: save_bytes
end module
