!> What each routine of the module `linreg` does once it has gathered its arrays, whatever their ranks were.
module linreg_calls
  use linreg_c
  use linreg_errors
  use linreg_option_types
  use linreg_arguments
  use linreg_absorb
  use linreg_members, only: linreg_effects
  use linreg_results
  implicit none
  private
  public :: run_fit, run_gradient, run_descend, run_summarize, run_fit_ridge, run_fit_groups
  public :: run_predict, run_intervals, run_diagnose, run_fit_rolling

contains

  subroutine run_fit(given, result, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_result), intent(inout) :: result
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: fresh
    call place_rows(given)
    call place_absorb(given)
    if (is_ready(given)) given%status = c_fit(given%views(the_x), given%views(the_y), given%options, fresh)
    call keep(given, fresh, result, stat)
  end subroutine

  subroutine run_gradient(given, model, result, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_model), intent(in) :: model
    type(linreg_result), intent(inout) :: result
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: fresh
    call place_rows(given)
    if (is_ready(given)) given%status = c_gradient(given%views(the_x), given%views(the_y), model, given%options, fresh)
    call keep(given, fresh, result, stat)
  end subroutine

  subroutine run_descend(given, result, descent, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_result), intent(inout) :: result
    type(linreg_descent_options), intent(in), optional :: descent
    class(*), intent(inout), optional :: stat
    type(c_descent_options) :: more
    type(c_ptr) :: fresh
    call to_c(more, descent)
    call place_rows(given, in_sequence=more%batch_size /= 0)
    if (is_ready(given)) given%status = c_descend(given%views(the_x), given%views(the_y), given%options, more, fresh)
    call keep(given, fresh, result, stat)
  end subroutine

  subroutine run_summarize(given, result, summary, clusters, second_clusters, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_result), intent(inout) :: result
    type(linreg_summary_options), intent(in), optional :: summary
    type(*), intent(in), target, optional :: clusters(..), second_clusters(..)
    class(*), intent(inout), optional :: stat
    type(c_summary_options) :: more
    integer(c_int64_t), allocatable, target :: first_copy(:)  ! It outlives the field, which the second clusters reuse.
    type(c_ptr) :: fresh
    call to_c(more, summary)
    if (present(clusters) .and. .not. present(summary)) more%covariance = linreg_cluster
    call place_rows(given)
    call take_labels(given, more%clusters, 'clusters', clusters)
    call move_alloc(given%fields(the_labels)%copy, first_copy)
    call take_labels(given, more%second_clusters, 'second_clusters', second_clusters)
    call place_absorb(given)
    if (is_ready(given)) given%status = c_summarize(given%views(the_x), given%views(the_y), given%options, more, fresh)
    call keep(given, fresh, result, stat)
  end subroutine

  subroutine run_fit_ridge(given, result, ridge, fold_labels, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_result), intent(inout) :: result
    type(linreg_ridge_options), intent(in), target, optional :: ridge
    type(*), intent(in), target, optional :: fold_labels(..)
    class(*), intent(inout), optional :: stat
    type(c_ridge_options) :: more
    type(c_ptr) :: fresh
    call to_c(more, ridge)
    if (present(fold_labels) .and. .not. present(ridge)) more%validation = linreg_k_fold
    call place_rows(given, in_sequence=any(more%validation == [linreg_k_fold, linreg_k_fold_r_squared]))
    call take_labels(given, more%fold_labels, 'fold_labels', fold_labels)
    if (is_ready(given)) given%status = c_fit_ridge(given%views(the_x), given%views(the_y), given%options, more, fresh)
    call keep(given, fresh, result, stat)
  end subroutine

  subroutine run_fit_groups(given, result, groups, labels, offsets, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_result), intent(inout) :: result
    type(linreg_group_options), intent(in), optional :: groups
    type(*), intent(in), target, optional :: labels(..), offsets(..)
    class(*), intent(inout), optional :: stat
    type(c_group_options) :: more
    type(c_ptr) :: fresh
    call to_c(more, groups)
    call place_rows(given, in_sequence=.true.)
    call take_labels(given, more%labels, 'labels', labels)
    call take_offsets(given, more%offsets, offsets)  ! With both, the library refuses before it reads either.
    if (given%status == linreg_ok) given%status = &
      c_fit_groups(given%views(the_x), given%views(the_y), given%options, more, fresh)
    call keep(given, fresh, result, stat, by_offsets=more%offsets%count > 0)
  end subroutine

  subroutine run_fit_rolling(given, window, result, rolling, labels, stat)
    type(arguments), intent(inout), target :: given
    class(*), intent(in) :: window
    type(linreg_result), intent(inout) :: result
    type(linreg_rolling_options), intent(in), optional :: rolling
    type(*), intent(in), target, optional :: labels(..)
    class(*), intent(inout), optional :: stat
    type(c_rolling_options) :: more
    type(c_ptr) :: fresh
    call to_c(more, rolling)
    call place_rows(given, in_sequence=.true.)
    call take_labels(given, more%labels, 'labels', labels)
    if (given%status == linreg_ok) given%status = &
      c_fit_rolling(given%views(the_x), given%views(the_y), to_integer(window, 'window'), given%options, more, fresh)
    call keep(given, fresh, result, stat, has_windows=.true.)
  end subroutine

  subroutine run_predict(given, model, stat, effects)
    type(arguments), intent(inout), target :: given
    type(linreg_model), intent(in) :: model
    class(*), intent(inout), optional :: stat
    type(linreg_effects), intent(in), target, optional :: effects(:)
    do while (next_slab(given))
      if (present(effects)) then
        call predict_with_effects(given, model, effects)
      else if (allocated(given%categories)) then
        given%status = refuse('`absorb` is given, but the model has no absorbed effects')
      else
        given%status = c_predict(given%views(the_x), model, given%views(the_out), given%options%device)
      end if
    end do
    call end_slabs(given, c_null_ptr, stat)
  end subroutine

  subroutine run_intervals(given, summary, kind, confidence, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_result), intent(in) :: summary
    class(*), intent(in) :: kind, confidence
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: handle
    handle = c_null_ptr
    if (given%status == linreg_ok) given%status = open_summary(summary, handle)
    do while (next_slab(given))
      given%status = c_weighted_intervals(given%views(the_x), handle, int(to_integer(kind, 'kind'), c_int), &
                                          to_real(confidence, 'confidence'), given%views(the_out), given%options)
    end do
    call end_slabs(given, handle, stat)
  end subroutine

  subroutine run_diagnose(given, summary, stat)
    type(arguments), intent(inout), target :: given
    type(linreg_result), intent(in) :: summary
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: handle
    handle = c_null_ptr
    if (given%status == linreg_ok) given%status = open_summary(summary, handle)
    do while (next_slab(given))
      given%status = c_diagnose(given%views(the_x), given%views(the_y), handle, given%views(the_out), given%options)
    end do
    call end_slabs(given, handle, stat)
  end subroutine

  subroutine end_slabs(given, summary, stat)
    type(arguments), intent(inout) :: given
    type(c_ptr), intent(in) :: summary
    class(*), intent(inout), optional :: stat
    call c_result_free(summary)
    given%options%team = c_null_ptr  ! These calls are never collective.
    call explain_failure(given)
    call check(given%status, stat)
  end subroutine
end module
