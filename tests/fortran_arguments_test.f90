!> Each argument is either used or refused.
program fortran_arguments_test
  use linreg
  use fortran_checks
  implicit none
  integer, parameter :: n = 24
  real(c_double), target :: x(n), y(n), ones(n)
  type(linreg_result) :: fit
  integer :: i, stat

  x = [(i, i=1, n)]
  y = 3 * x + 1
  y(1:n:5) = 1000  ! Ghost cells.
  ones = 1

  call weights_of_any_type_and_rank_are_used()
  call unusable_arrays_are_refused()
  call prediction_intervals_take_weights()
  call an_intercept_needs_no_features()
  call options_that_would_be_dropped_are_refused()
  call options_of_add_must_reach_solve()

contains

  subroutine fit_if_given(weights)
    real(c_float), intent(in), optional :: weights(:)
    call linreg_fit(x, 3 * x + 1, fit, weights=weights)
  end subroutine

  subroutine weights_of_any_type_and_rank_are_used()
    logical :: inside(n), padded(4, 5, 6)
    integer :: counts(n)
    type(linreg_result) :: wanted
    type(linreg_accumulator) :: rows
    inside = y < 1000
    call linreg_fit(x, y, fit, weights=inside)
    call expect_line(fit, 3d0, 1d0, 'logical weights')
    call linreg_fit(x, y, fit, weights=logical(inside, c_bool))
    call expect_line(fit, 3d0, 1d0, 'weights of logical(c_bool)')
    call linreg_fit(x, y, fit, weights=logical(inside, 8))
    call expect_line(fit, 3d0, 1d0, 'weights of logical(8)')
    padded = .true.
    padded(2:3, 2:4, 2:5) = reshape(inside, [2, 3, 4])
    call linreg_fit(x, y, fit, weights=padded(2:3, 2:4, 2:5))
    call expect_line(fit, 3d0, 1d0, 'a section of a mask of rank 3')
    call rows%create(1, 1)
    call rows%add(x, y, weights=inside)
    call rows%solve(fit)
    call expect_line(fit, 3d0, 1d0, 'logical weights in an accumulator')

    counts = [(mod(i, 4), i=1, n)]
    call linreg_fit(x, y, wanted, weights=1d0 * counts)
    associate (slope => wanted%value('coefficients'), intercept => wanted%value('intercepts'))
      call linreg_fit(x, y, fit, weights=counts)
      call expect_line(fit, slope, intercept, 'integer weights')
      call linreg_fit(x, y, fit, weights=int(counts, c_int8_t))
      call expect_line(fit, slope, intercept, 'weights of 8 bits')
      call linreg_fit(x, y, fit, weights=int(counts, c_int16_t))
      call expect_line(fit, slope, intercept, 'weights of 16 bits')
      call linreg_fit(x, y, fit, weights=reshape(int(counts, c_int64_t), [2, 2, 2, 3]))
      call expect_line(fit, slope, intercept, 'weights of 64 bits and rank 4')
      call linreg_fit(x, y, fit, weights=reshape(real(counts), [6, 4]))
      call expect_line(fit, slope, intercept, 'real weights of rank 2')
      call linreg_fit(x, y, fit, weights=reshape(1d0 * counts, [2, 3, 4]))
      call expect_line(fit, slope, intercept, 'real weights of rank 3')
    end associate
    call linreg_fit(x, y, fit, weights=-counts, stat=stat)
    call expect(stat == linreg_invalid_data, 'negative integer weights')
    call fit_if_given()
    call expect_line(fit, 3d0, 1d0, 'weights that the caller lacks too')
  end subroutine

  subroutine unusable_arrays_are_refused()
    real(c_double) :: out(n, 2)
    integer :: whole(n)
    call linreg_fit(x, y, fit, weights=2d0, stat=stat)
    call expect_refusal(stat, 'weights has the shape ()')
    call linreg_fit(x, y, fit, weights=cmplx(x), stat=stat)
    call expect_refusal(stat, 'weights has an unknown type')
    call linreg_fit(x, y, fit, weights=[('a', i=1, n)], stat=stat)
    call expect_refusal(stat, 'weights has an unknown type')
    call linreg_fit(x, y, fit, weights=x(2:) > 0, stat=stat)
    call expect_refusal(stat, 'weights has 23')
    call linreg_fit(x, y, fit, weights=pack(x, x < 0) > 0, stat=stat)
    call expect_refusal(stat, 'weights has 0')
    call linreg_fit(x, y, fit, weights=out(:, 2:1), stat=stat)
    call expect_refusal(stat, 'weights has 0')
    call linreg_fit(int(x), y, fit, stat=stat)
    call expect_refusal(stat, 'X has an unknown type')
    call linreg_predict(x, [1d0], [0d0], whole, stat=stat)
    call expect_refusal(stat, 'output has an unknown type')
    call linreg_predict(reshape([x, y, x], [n, 3]), reshape(x(:6), [2, 3]), [0d0, 0d0], out, stat=stat)
    call expect_refusal(stat, 'a model cannot have')
    call linreg_intervals(x, fit, linreg_confidence, 0.9d0, out, stat=stat)
    call expect_refusal(stat, 'must come from a summary')
  end subroutine

  subroutine prediction_intervals_take_weights()
    real(c_double) :: usual(n, 2), heavy(n, 2), of_mean(n, 2)
    call linreg_summarize(x, y + noise(n, 3), fit, weights=5 * ones)
    call linreg_intervals(x, fit, linreg_confidence, 0.9d0, of_mean)
    call linreg_intervals(x, fit, linreg_prediction, 0.9d0, usual)
    call linreg_intervals(x, fit, linreg_prediction, 0.9d0, heavy, weights=spread(20, 1, n))
    associate (base => (of_mean(:, 2) - of_mean(:, 1))**2)
      call expect_close(4 * ((heavy(:, 2) - heavy(:, 1))**2 - base), (usual(:, 2) - usual(:, 1))**2 - base, 'weights')
    end associate
  end subroutine

  subroutine an_intercept_needs_no_features()
    real(c_double) :: nothing(n, 0), out(n)
    type(linreg_accumulator) :: stream, copy
    call linreg_summarize(nothing, y, fit)
    call linreg_predict(nothing, fit%values('coefficients'), fit%values('intercepts'), out)
    call expect_close(out, sum(y) / n * ones, 'the mean')
    call expect(index(linreg_explain(fit%value('reasons')), 'no F test') > 0, 'the reason for NaN')
    call stream%create(0, 1)
    call stream%add(nothing, y)
    call stream%decay(0.5d0)
    copy = stream
    call copy%summarize(fit)
    call expect_close([fit%value('intercepts'), fit%value('df_test')], [sum(y) / n, n - 1d0], 'a stream of y alone')
  end subroutine

  subroutine options_that_would_be_dropped_are_refused()
    integer(c_int64_t), target :: labels(n)
    type(linreg_accumulator) :: folds(2)
    call linreg_fit(x, y, fit, linreg_options(weights=linreg_view_of(ones)), weights=x, stat=stat)
    call expect_refusal(stat, 'given twice')
    call linreg_fit(x, y, fit, linreg_options(weights=linreg_view(rows=n)), stat=stat)
    call expect_refusal(stat, 'weights has 0')
    call linreg_fit(x, y, fit, linreg_options(weights=linreg_view_of(labels)), stat=stat)
    call expect_refusal(stat, 'weights has an unknown type')
    call linreg_fit_ridge(x, y, fit, ridge=linreg_ridge_options(penalties=c_loc(ones)), stat=stat)
    call expect_refusal(stat, 'penalty_count is 0')
    call linreg_fit_ridge(x, y, fit, ridge=linreg_ridge_options(folds=3), stat=stat)
    call expect_refusal(stat, 'not k-fold')
    call linreg_fit_ridge(x, y, fit, stat=stat, ridge= &
                          linreg_ridge_options(validation=linreg_k_fold, fold_labels=linreg_labels(c_loc(labels))))
    call expect_refusal(stat, 'fold_labels has 0')
    call linreg_summarize(x, y, fit, summary=linreg_summary_options(clusters=linreg_labels(c_loc(labels))), stat=stat)
    call expect_refusal(stat, 'clusters has 0')
    call folds(1)%add(x, y, stat=stat)
    call expect_refusal(stat, 'call `create` or `load`')
    call folds(1)%create(1, 1)
    call folds(1)%add(x, y)
    folds(2) = folds(1)
    call linreg_accumulator_fit_ridge(folds, fit, stat=stat, &
                                      ridge=linreg_ridge_options(validation=linreg_k_fold, folds=3))
    call expect_refusal(stat, '2 folds, not 3')
    call folds(1)%add(x, y, linreg_options(weights=linreg_view_of(ones)), x, stat)
    call expect_refusal(stat, 'given twice')
    call expect(folds(1)%rows() == n, 'a refused call adds no rows')
    call a_team_is_refused(folds(1))
  end subroutine

  !> The team is refused before it is used, so any address will do for one, and the test needs no MPI.
  subroutine a_team_is_refused(rows)
    type(linreg_accumulator), intent(inout) :: rows
    call rows%add(x, y, linreg_options(team=c_loc(ones)), stat=stat)
    call expect_refusal(stat, 'takes no team')
  end subroutine

  subroutine options_of_add_must_reach_solve()
    type(linreg_options) :: each(3)
    character(14), parameter :: names(3) = [character(14) :: 'ridge', 'no_intercept', 'rank_tolerance']
    type(linreg_accumulator) :: rows, copy
    type(linreg_result) :: wanted
    each = [linreg_options(ridge=50d0), linreg_options(no_intercept=.true.), linreg_options(rank_tolerance=1d-7)]
    call rows%create(1, 1)
    do i = 1, size(each)
      call rows%reset()
      call rows%add(x, y, each(i))
      call rows%solve(fit, stat=stat)
      call expect_refusal(stat, trim(names(i))//' was given to `add`')
      copy = rows
      call copy%summarize(fit, stat=stat)
      call expect_refusal(stat, trim(names(i))//' was given to `add`')
      call rows%solve(fit, each(i))
      call linreg_fit(x, y, wanted, each(i))
      call expect_line(fit, wanted%value('coefficients'), wanted%value('intercepts'), 'the same options for both')
    end do
  end subroutine
end program
