!> The declarations of linreg.h. Programs use the module `linreg`.
module linreg_c
  use, intrinsic :: iso_c_binding
  implicit none
  public

  enum, bind(c)
    enumerator :: linreg_ok = 0, linreg_invalid_argument, linreg_invalid_data, linreg_overflow, linreg_out_of_memory
    enumerator :: linreg_device_unavailable, linreg_device_failure, linreg_diverged, linreg_not_converged
    enumerator :: linreg_team_failure
    enumerator :: linreg_f32 = 0, linreg_f64
    enumerator :: linreg_host = 0, linreg_device
    enumerator :: linreg_classical = 0, linreg_hc0, linreg_hc1, linreg_hc2, linreg_hc3, linreg_cluster, linreg_hac
    enumerator :: linreg_confidence = 0, linreg_prediction
    enumerator :: linreg_generalized = 0, linreg_k_fold, linreg_leave_one_out, linreg_k_fold_r_squared, &
                  linreg_no_validation
    enumerator :: linreg_converged = 0, linreg_epoch_limit, linreg_callback
    enumerator :: linreg_group_ok = 0, linreg_group_rank_deficient, linreg_group_empty, linreg_group_bad_data
    enumerator :: linreg_group_overflow
    enumerator :: linreg_queued_ok = 0, linreg_queued_overflow, linreg_queued_inaccurate, linreg_queued_no_weight
    enumerator :: linreg_queued_bad_model, linreg_queued_bad_weight, linreg_queued_bad_y, linreg_queued_bad_x
    enumerator :: linreg_longest_explanation = 4096
    enumerator :: c_labels_32 = 256
    enumerator :: c_csr = 1, c_csc, c_sparse_type = 512
  end enum

  type, bind(c) :: linreg_view
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: type = linreg_f64, memory = linreg_host
    integer(c_int64_t) :: rows = 0, cols = 0, row_stride = 0, col_stride = 0
  end type

  type, bind(c) :: c_sparse
    type(c_ptr) :: values = c_null_ptr, offsets = c_null_ptr, indices = c_null_ptr
    integer(c_int64_t) :: rows = 0, cols = 0, count = 0
    integer(c_int32_t) :: format = 0, type = 0, memory = linreg_host, offset_size = 0, index_size = 0, base = 0
  end type

  type, bind(c) :: linreg_labels
    type(c_ptr) :: data = c_null_ptr
    integer(c_int64_t) :: count = 0
    integer(c_int32_t) :: memory = linreg_host
    integer(c_int32_t) :: stride = 1  !< In the padding of the C struct. The module closes the gaps before a call.
  end type

  type, bind(c) :: linreg_model
    type(c_ptr) :: coefficients, intercepts
    integer(c_int64_t) :: features, targets
  end type

  !> Two BIND(C) procedures and what they are given, as in linreg.h. The module sets `size`.
  type, bind(c) :: linreg_allocator
    integer(c_size_t) :: size = 0
    type(c_funptr) :: allocate = c_null_funptr, deallocate = c_null_funptr
    type(c_ptr) :: context = c_null_ptr
  end type

  type, bind(c) :: c_mask
    type(c_ptr) :: data = c_null_ptr
    integer(c_int64_t) :: count = 0
    integer(c_int32_t) :: element_size = 0, memory = linreg_host
    integer(c_int64_t) :: stride = 0
  end type

  type, bind(c) :: c_options
    integer(c_size_t) :: size = 0
    real(c_double) :: ridge = 0, rank_tolerance = 0
    integer(c_int64_t) :: no_intercept = 0
    type(linreg_view) :: weights = linreg_view()
    type(c_ptr) :: device = c_null_ptr, team = c_null_ptr
    type(c_mask) :: mask = c_mask()
    real(c_double) :: tolerance = 0
    type(c_ptr) :: absorb = c_null_ptr
    integer(c_int64_t) :: absorb_count = 0
  end type

  type, bind(c) :: c_effects
    type(c_ptr) :: levels = c_null_ptr, values = c_null_ptr
    integer(c_int64_t) :: count = 0
  end type

  type, bind(c) :: c_descent_options
    integer(c_size_t) :: size
    real(c_double) :: learning_rate
    integer(c_int64_t) :: epochs, batch_size, seed, force_gradient_kernel
    type(c_funptr) :: on_epoch
    type(c_ptr) :: context
  end type

  type, bind(c) :: c_summary_options
    integer(c_size_t) :: size
    integer(c_int64_t) :: covariance
    real(c_double) :: confidence
    type(linreg_labels) :: clusters, second_clusters
    integer(c_int64_t) :: lags, durbin_watson
  end type

  type, bind(c) :: c_ridge_options
    integer(c_size_t) :: size
    type(c_ptr) :: penalties
    integer(c_int64_t) :: penalty_count, validation, folds, per_target, standardize, keep_path
    type(linreg_labels) :: fold_labels
  end type

  type, bind(c) :: c_group_options
    integer(c_size_t) :: size
    type(linreg_labels) :: labels, offsets
    integer(c_int64_t) :: statistics, memory
  end type

  type, bind(c) :: c_rolling_options
    integer(c_size_t) :: size
    integer(c_int64_t) :: expanding, step, statistics
    type(linreg_labels) :: labels
  end type

  type, bind(c) :: linreg_test_result
    real(c_double) :: f_statistic = -1, p_value = -1, df_numerator = -1, df_denominator = -1
    integer(c_int64_t) :: reasons = -1
  end type

  type, bind(c) :: c_table_options
    integer(c_size_t) :: size = 0
    type(c_ptr) :: features = c_null_ptr
    integer(c_int64_t) :: feature_count = 0
    type(c_ptr) :: targets = c_null_ptr
    integer(c_int64_t) :: target_count = 0
  end type

  interface
    type(c_ptr) function c_last_error() bind(c, name='linreg_last_error')
      import
    end function
    integer(c_int) function c_refuse(message) bind(c, name='linreg_refuse')
      import
      character(kind=c_char), intent(in) :: message(*)
    end function
    integer(c_int) function c_team_agree(team, status) bind(c, name='linreg_team_agree')
      import
      type(c_ptr), value :: team
      integer(c_int), value :: status
    end function
    integer(c_int) function c_device_automatic(device) bind(c, name='linreg_device_automatic')
      import
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_device_current_cuda(device) bind(c, name='linreg_device_current_cuda')
      import
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_device_cpu(threads, device) bind(c, name='linreg_device_cpu')
      import
      integer(c_int), value :: threads
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_device_cuda(index, stream, memory_limit, device) bind(c, name='linreg_device_cuda')
      import
      integer(c_int), value :: index
      type(c_ptr), value :: stream
      integer(c_size_t), value :: memory_limit
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_device_cuda_with_allocator(index, stream, memory_limit, allocator, device) &
        bind(c, name='linreg_device_cuda_with_allocator')
      import
      integer(c_int), value :: index
      type(c_ptr), value :: stream
      integer(c_size_t), value :: memory_limit
      type(linreg_allocator), intent(in) :: allocator
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_fit(x, y, options, result) bind(c, name='linreg_fit')
      import
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_gradient(x, y, model, options, result) bind(c, name='linreg_gradient')
      import
      type(linreg_view), value :: x, y
      type(linreg_model), value :: model
      type(c_options), intent(in) :: options
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_descend(x, y, options, descent, result) bind(c, name='linreg_descend')
      import
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
      type(c_descent_options), intent(in) :: descent
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_summarize(x, y, options, summary, result) bind(c, name='linreg_summarize')
      import
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
      type(c_summary_options), intent(in) :: summary
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_fit_ridge(x, y, options, ridge, result) bind(c, name='linreg_fit_ridge')
      import
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
      type(c_ridge_options), intent(in) :: ridge
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_fit_groups(x, y, options, groups, result) bind(c, name='linreg_fit_groups')
      import
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
      type(c_group_options), intent(in) :: groups
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_fit_rolling(x, y, window, options, rolling, result) bind(c, name='linreg_fit_rolling')
      import
      type(linreg_view), value :: x, y
      integer(c_int64_t), value :: window
      type(c_options), intent(in) :: options
      type(c_rolling_options), intent(in) :: rolling
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_joint_test(summary, matrix, values, target, test) bind(c, name='linreg_joint_test')
      import
      type(c_ptr), value :: summary
      type(linreg_view), value :: matrix
      real(c_double), intent(in), optional :: values(*)
      integer(c_int64_t), value :: target
      type(linreg_test_result), intent(inout) :: test
    end function
    integer(c_int) function c_predict(x, model, out, device) bind(c, name='linreg_predict')
      import
      type(linreg_view), value :: x, out
      type(linreg_model), value :: model
      type(c_ptr), value :: device
    end function
    integer(c_int) function c_predict_absorbed(x, model, effects, out, options) bind(c, name='linreg_predict_absorbed')
      import
      type(linreg_view), value :: x, out
      type(linreg_model), value :: model
      type(c_effects), intent(in) :: effects(*)
      type(c_options), intent(in) :: options
    end function
    integer(c_int) function c_get_absorbed_model(result, model, effects, count) &
        bind(c, name='linreg_get_absorbed_model')
      import
      type(c_ptr), value :: result
      type(linreg_model), intent(inout) :: model
      type(c_effects), intent(inout) :: effects(*)
      integer(c_int64_t), value :: count
    end function
    integer(c_int) function c_weighted_intervals(x, summary, kind, confidence, out, options) &
        bind(c, name='linreg_weighted_intervals')
      import
      type(linreg_view), value :: x, out
      type(c_ptr), value :: summary
      integer(c_int), value :: kind
      real(c_double), value :: confidence
      type(c_options), intent(in) :: options
    end function
    integer(c_int) function c_explain(reasons, text, size) bind(c, name='linreg_explain')
      import
      integer(c_int64_t), value :: reasons
      character(kind=c_char), intent(inout) :: text(*)
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_table(summary, names, text, size) bind(c, name='linreg_table')
      import
      type(c_ptr), value :: summary, text
      type(c_table_options), intent(in) :: names
      integer(c_size_t), intent(inout) :: size
    end function
    integer(c_int) function c_diagnose(x, y, summary, out, options) bind(c, name='linreg_diagnose')
      import
      type(linreg_view), value :: x, y, out
      type(c_ptr), value :: summary
      type(c_options), intent(in) :: options
    end function
    integer(c_int) function c_covariance(summary, target, out, count) bind(c, name='linreg_covariance')
      import
      type(c_ptr), value :: summary
      integer(c_int64_t), value :: target, count
      real(c_double), intent(inout) :: out(*)
    end function
    integer(c_int) function c_get(result, name, values) bind(c, name='linreg_get')
      import
      type(c_ptr), value :: result, name
      type(linreg_view), intent(inout) :: values
    end function
    type(c_ptr) function c_member_name(result, index) bind(c, name='linreg_member_name')
      import
      type(c_ptr), value :: result
      integer(c_int64_t), value :: index
    end function
    integer(c_int) function c_summary_save(summary, bytes, size) bind(c, name='linreg_summary_save')
      import
      type(c_ptr), value :: summary, bytes
      integer(c_size_t), intent(inout) :: size
    end function
    integer(c_int) function c_summary_load(bytes, size, summary) bind(c, name='linreg_summary_load')
      import
      type(c_ptr), value :: bytes
      integer(c_size_t), value :: size
      type(c_ptr), intent(inout) :: summary
    end function
    integer(c_int) function c_get_labels(groups, labels) bind(c, name='linreg_get_labels')
      import
      type(c_ptr), value :: groups
      type(linreg_labels), intent(inout) :: labels
    end function
    integer(c_int) function c_accumulator_create(features, targets, accumulator) &
        bind(c, name='linreg_accumulator_create')
      import
      integer(c_int64_t), value :: features, targets
      type(c_ptr), intent(inout) :: accumulator
    end function
    integer(c_int) function c_accumulator_add(accumulator, x, y, options) bind(c, name='linreg_accumulator_add')
      import
      type(c_ptr), value :: accumulator
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
    end function
    integer(c_int) function c_accumulator_merge(accumulator, other) bind(c, name='linreg_accumulator_merge')
      import
      type(c_ptr), value :: accumulator, other
    end function
    integer(c_int) function c_accumulator_merge_across(accumulator, team) &
        bind(c, name='linreg_accumulator_merge_across')
      import
      type(c_ptr), value :: accumulator, team
    end function
    integer(c_int) function c_accumulator_decay(accumulator, factor) bind(c, name='linreg_accumulator_decay')
      import
      type(c_ptr), value :: accumulator
      real(c_double), value :: factor
    end function
    integer(c_int) function c_accumulator_size(accumulator, features, targets, rows, weight) &
        bind(c, name='linreg_accumulator_size')
      import
      type(c_ptr), value :: accumulator
      integer(c_int64_t), intent(inout) :: features, targets, rows
      real(c_double), intent(inout) :: weight
    end function
    integer(c_int) function c_accumulator_solve(accumulator, options, result) bind(c, name='linreg_accumulator_solve')
      import
      type(c_ptr), value :: accumulator
      type(c_options), intent(in) :: options
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_accumulator_summarize(accumulator, options, summary, result) &
        bind(c, name='linreg_accumulator_summarize')
      import
      type(c_ptr), value :: accumulator
      type(c_options), intent(in) :: options
      type(c_summary_options), intent(in) :: summary
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_accumulator_fit_ridge(folds, count, options, ridge, result) &
        bind(c, name='linreg_accumulator_fit_ridge')
      import
      type(c_ptr), intent(in) :: folds(*)
      integer(c_int64_t), value :: count
      type(c_options), intent(in) :: options
      type(c_ridge_options), intent(in) :: ridge
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_accumulator_save(accumulator, bytes, size) bind(c, name='linreg_accumulator_save')
      import
      type(c_ptr), value :: accumulator, bytes
      integer(c_size_t), intent(inout) :: size
    end function
    integer(c_int) function c_accumulator_load(bytes, size, accumulator) bind(c, name='linreg_accumulator_load')
      import
      type(c_ptr), value :: bytes
      integer(c_size_t), value :: size
      type(c_ptr), intent(inout) :: accumulator
    end function
    subroutine c_free_device(device) bind(c, name='linreg_device_free')
      import
      type(c_ptr), value :: device
    end subroutine
    subroutine c_free_team(team) bind(c, name='linreg_team_free')
      import
      type(c_ptr), value :: team
    end subroutine
    subroutine c_result_free(result) bind(c, name='linreg_result_free')
      import
      type(c_ptr), value :: result
    end subroutine
    subroutine c_accumulator_free(accumulator) bind(c, name='linreg_accumulator_free')
      import
      type(c_ptr), value :: accumulator
    end subroutine
    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  !> Calls `c_summary_save` or `c_accumulator_save`, and sizes `bytes` to fit. If it fails, they are left as they were.
  integer(c_int) function save_bytes(save, handle, bytes) result(status)
    procedure(c_accumulator_save) :: save
    type(c_ptr), intent(in) :: handle
    integer(c_int8_t), allocatable, intent(inout) :: bytes(:)
    integer(c_int8_t), allocatable, target :: fresh(:)
    integer(c_size_t) :: count
    count = 0
    status = save(handle, c_null_ptr, count)
    if (status /= linreg_ok) return
    allocate (fresh(count))
    status = save(handle, c_loc(fresh), count)
    if (status == linreg_ok) call move_alloc(fresh, bytes)
  end function
end module
