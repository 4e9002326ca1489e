!> Arguments of default kinds, and results with their own types. It is also built with -fdefault-integer-8, against
!> the same module.
program fortran_results_test
  use linreg
  use fortran_checks
  implicit none
  integer, parameter :: n = 40, d = 3, k = 2
  real(c_double), parameter :: w(d, k) = reshape([1, 2, 3, -1, 0, 4], [d, k])
  real(c_double) :: x(n, d), exact(n, k), y(n, k)
  integer, target :: ids(n)
  type(linreg_options) :: through_origin = linreg_options(ridge=0.5, no_intercept=.true.)
  type(linreg_result) :: fit, wanted
  integer :: i, stat

  x = reshape(noise(n * d, 0), shape(x))
  exact = matmul(x, w) + spread([5, 6], 1, n)
  y = exact + reshape(noise(n * k, 500), shape(y))
  ids = [(10 * mod(i, 4), i=1, n)]

  call scalars_are_of_any_kind()
  call penalties_are_any_list()
  call labels_are_any_integers()
  call a_fit_has_typed_members()
  call every_member_of_a_summary_is_typed()
  call other_results_have_typed_members()
  call getters_take_stat()
  call the_table_is_printed()
  call a_tolerance_is_passed_on()

contains

  subroutine solve_if_asked(rows, stat)
    type(linreg_accumulator), intent(in) :: rows
    integer, intent(out), optional :: stat
    call rows%solve(fit, through_origin, stat)
  end subroutine

  subroutine a_tolerance_is_passed_on()
    call linreg_fit(x, y, fit, linreg_options(tolerance=1e-3))
    call expect(fit%estimated_error > 0 .and. fit%estimated_error <= 1e-3, 'the estimated error')
    call linreg_fit(x, y, fit, linreg_options(tolerance=2), stat=stat)
    call expect_refusal(stat, 'tolerance must be')
  end subroutine

  subroutine scalars_are_of_any_kind()
    type(linreg_accumulator) :: rows
    type(linreg_options) :: options
    real(c_double) :: bounds(n, 2 * k), plain(n, 2 * k)
    options%no_intercept = .true.
    options%ridge = 0.5
    options%device = linreg_cpu(1)
    call linreg_fit(x, y, wanted, options, weights=spread(0.25, 1, n))
    call expect(all(wanted%intercepts == 0), 'a default logical as an option')
    call rows%create(d, k)
    call rows%add(x, y)
    call rows%decay(0.25)
    call solve_if_asked(rows)
    stat = -1
    call solve_if_asked(rows, stat)
    call expect(stat == 0, 'all the bits of stat')
    call expect_same_model(fit, wanted, 'default integers and reals')
    call linreg_summarize(x, y, fit)
    call linreg_intervals(x, fit, linreg_prediction, 0.75d0, plain)
    call linreg_intervals(x, fit, 1, 0.75, bounds)
    call expect_close([bounds], [plain], 'a default real as the confidence')
  end subroutine

  subroutine penalties_are_any_list()
    real(c_double), target :: grid(3)
    type(linreg_ridge_options) :: ridge
    grid = [0.5d0, 2d0, 64d0]
    call linreg_fit_ridge(x, y, wanted, ridge=linreg_ridge_options(penalties=c_loc(grid), penalty_count=3))
    call linreg_fit_ridge(x, y, fit, ridge=linreg_ridge_options(penalties=[0.5, 2., 64.]))
    call expect_close([fit%scores], [wanted%scores], 'an array constructor')
    call linreg_fit_ridge(x, y, fit, ridge=linreg_ridge_options(grid(3:1:-2), per_target=.true.))
    call expect_close([fit%scores], [wanted%scores(:, [3, 1])], 'a reversed section')
    ridge%penalties = [64, 2]
    call linreg_fit_ridge(x, y, fit, ridge=ridge)
    call expect_close([fit%scores], [wanted%scores(:, [3, 2])], 'an assignment')
    call linreg_fit_ridge(x, y, fit, ridge=linreg_ridge_options(penalties=[2]))
    call expect_close([fit%scores], wanted%scores(:, 2), 'one penalty')
  end subroutine

  subroutine labels_are_any_integers()
    integer(c_int64_t), target :: long(n)
    long = ids
    call linreg_fit_groups(x, y, wanted, groups=linreg_group_options(labels=linreg_labels_of(long)))
    call linreg_fit_groups(x, y, fit, groups=linreg_group_options(labels=linreg_labels_of(ids), statistics=.true.))
    call expect_close([fit%groups%coefficients], [wanted%groups%coefficients], 'default integers in the options')
    call linreg_fit_groups(x, y, fit, labels=[(10 * mod(i, 4), i=1, n)])
    call expect_close([fit%groups%coefficients], [wanted%groups%coefficients], 'an array constructor')
    call linreg_fit_groups(x(n:1:-1, :), y(n:1:-1, :), fit, labels=int(ids(n:1:-1) - 40, c_int8_t))
    call expect_close([fit%groups%coefficients], [wanted%groups%coefficients], 'labels of 8 bits')
    call expect(all(fit%groups%labels == [-40, -30, -20, -10]), 'negative labels')
    call linreg_fit_groups(x, y, fit, labels=long + 2_c_int64_t**60 + 1)
    call expect(all(fit%groups%labels - 2_c_int64_t**60 == [1, 11, 21, 31]), 'labels that no double holds')

    call linreg_fit(x(16:, :), y(16:, :), wanted)
    do i = 0, 1
      call linreg_fit_groups(x, y, fit, offsets=[0, 15, n] + i)
      call expect_close([fit%groups%coefficients(:, :, 2)], [wanted%coefficients], 'offsets from 0 and from 1')
      call expect(all(fit%groups%labels == [1, 2]) .and. all(fit%labels() == [0, 1]), 'the labels of offsets')
    end do
    call linreg_fit_ridge(x, y, wanted, ridge=linreg_ridge_options(validation=linreg_k_fold, folds=2))
    call linreg_fit_ridge(x, y, fit, fold_labels=[(merge(1, 2, i <= n / 2), i=1, n)])
    call expect_close([fit%scores], [wanted%scores], 'folds')

    call linreg_fit_groups(x, y, fit, labels=real(ids), stat=stat)
    call expect_refusal(stat, '`labels` must be integers')
    call linreg_fit_groups(x, y, fit, groups=linreg_group_options(linreg_labels_of(ids)), labels=ids, stat=stat)
    call expect_refusal(stat, 'given twice')
    call linreg_fit_groups(x, y, fit, labels=ids, offsets=[0, n], stat=stat)
    call expect_refusal(stat, 'either by labels or by offsets')
    call linreg_fit_groups(x, y, fit, offsets=[1, 15, n], stat=stat)
    call expect_refusal(stat, 'the offsets must run')
  end subroutine

  subroutine a_fit_has_typed_members()
    real(c_double) :: out(n, k)
    call linreg_fit(x, exact, fit)
    call expect(all(shape(fit%coefficients) == [d, k]), 'the shape of the coefficients')
    call expect_close([fit%coefficients, fit%intercepts], [w, 5d0, 6d0], 'the model')
    call expect(fit%rank == d .and. size(fit%dependencies) == 0 .and. .not. fit%on_gpu, 'the rank')
    call expect(.not. allocated(fit%r_squared) .and. fit%rows == -1, 'what a fit does not give')
    fit%intercepts = 0
    call linreg_predict(x, fit, out)
    call expect_close([out], [matmul(x, w)], 'predictions from a result that the program changed')
    call linreg_fit(x(:, [1, 2, 3, 2]), y, fit)
    call expect(size(fit%dependencies) == 1, 'one dependency')
    call expect(all(fit%dependencies(1)%columns == [2, 4]) .and. fit%dependencies(1)%exact, 'its columns, from 1')
    call expect_close(fit%values('dependencies.columns'), [1d0, 3d0], 'its columns by name, from 0')
  end subroutine

  subroutine every_member_of_a_summary_is_typed()
    real(c_double) :: from_zero(d + 1, d + 1)
    call linreg_summarize(x, y, fit, weights=ids)
    call expect_close([fit%residual_squares, fit%noise_variance, fit%residual_std, fit%log_likelihood, fit%aic, &
                       fit%bic, fit%r_squared, fit%adjusted_r_squared, fit%f_statistic, fit%f_p_value, &
                       fit%variance_inflation, fit%condition, fit%df_residual, fit%df_test, fit%mean_weight], &
                      by_name([character(20) :: 'residual_squares', 'noise_variance', 'residual_std', &
                               'log_likelihood', 'aic', 'bic', 'r_squared', 'adjusted_r_squared', 'f_statistic', &
                               'f_p_value', 'variance_inflation', 'condition', 'df_residual', 'df_test', &
                               'mean_weight']), 'the statistics')
    call same_terms(fit%std_errors, 'std_errors')
    call same_terms(fit%t_values, 't_values')
    call same_terms(fit%p_values, 'p_values')
    call same_terms(fit%lower, 'lower')
    call same_terms(fit%upper, 'upper')
    call expect(fit%rows == 30 .and. fit%rows_of_weight_zero == 10 .and. fit%has_constant, 'the counts')
    call expect(linreg_explain(fit%reasons) == '', 'no statistic is NaN')
    call linreg_covariance(fit, 1, from_zero)
    call expect_close([fit%covariance(2)], [from_zero], 'the second target')
    call expect_close([sqrt(from_zero(2, 2))], [fit%std_errors%coefficients(2, 2)], 'its variance')
    call expect(size(fit%covariance(0, stat)) == 0, 'no covariance')
    call expect_refusal(stat, 'there is no target 0')
    call linreg_summarize(x, y, fit, linreg_options(ridge=1))
    call expect(index(linreg_explain(fit%reasons), 'penalised') > 0, 'the reason for NaN')
  end subroutine

  function by_name(names) result(values)
    character(*), intent(in) :: names(:)
    real(c_double), allocatable :: values(:)
    values = fit%values(names(1))
    do i = 2, size(names)
      values = [values, fit%values(names(i))]
    end do
  end function

  subroutine same_terms(terms, name)
    type(linreg_terms), intent(in) :: terms
    character(*), intent(in) :: name
    call expect(all(shape(terms%coefficients) == [d, k]), name)
    call expect_close([terms%coefficients], fit%values(name//'.coefficients'), name)
    call expect_close(terms%intercepts, fit%values(name//'.intercepts'), name)
  end subroutine

  subroutine other_results_have_typed_members()
    real(c_double) :: out(n, k)
    call linreg_gradient(x, exact, w, [5d0, 8d0], fit)
    call expect_close([fit%intercepts, fit%mean_squared_errors, fit%loss], [0d0, 4d0, 0d0, 4d0, 4d0], 'a gradient')
    call linreg_predict(x, fit, out, stat=stat)
    call expect_refusal(stat, 'holds no model')
    call linreg_descend(x, y, fit, descent=linreg_descent_options(learning_rate=0.1, epochs=7))
    call expect(size(fit%losses) == 7 .and. fit%stop_reason == linreg_epoch_limit .and. fit%rank == -1, 'descent')

    call linreg_fit_ridge(x, y, fit, ridge=linreg_ridge_options([1, 30, 900], validation=linreg_k_fold, folds=4, &
                                                                keep_path=.true.))
    call linreg_fit(x, y, wanted, linreg_options(ridge=30))
    call expect_close([fit%path_coefficients(:, :, 2), fit%path_intercepts(:, 2)], &
                      [wanted%coefficients, wanted%intercepts], 'the path')
    call expect_close([sum(fit%fold_scores, 3) / 4], [fit%scores], 'the scores of the folds')
    call expect_close([fit%fold_variances(2, 1)], [sum((y(:10, 2) - sum(y(:10, 2)) / 10)**2) / 10], 'a variance')
    call expect(all(fit%chosen == 1) .and. fit%at_edge .and. size(fit%penalties) == 3, 'the choice')

    call linreg_fit_groups(x, y, fit, groups=linreg_group_options(statistics=.true.), offsets=[1, 1, 11, n + 1])
    call linreg_summarize(x(11:, :), y(11:, :), wanted)
    associate (groups => fit%groups)
      call expect(all(groups%statuses == [linreg_group_empty, linreg_group_ok, linreg_group_ok]), 'the statuses')
      call expect(all(groups%rows == [0, 10, 30]) .and. all(groups%ranks == [0, d, d]), 'the sizes of the groups')
      call expect_close([groups%intercepts(:, 3), groups%std_errors(:, :, 3), groups%intercept_std_errors(:, 3), &
                         groups%r_squared(:, 3)], [wanted%intercepts, wanted%std_errors%coefficients, &
                                                   wanted%std_errors%intercepts, wanted%r_squared], 'a group')
    end associate
    call expect(.not. allocated(fit%coefficients), 'what an earlier call left')
  end subroutine

  subroutine getters_take_stat()
    type(linreg_accumulator) :: rows
    type(linreg_view) :: view
    real(c_double) :: value
    call linreg_fit(x, y, fit)
    value = fit%value('rank', stat)
    call expect(stat == 0 .and. value == d, 'a member that is there')
    value = fit%value('coefficients', stat)
    call expect(value /= value, 'NaN after a failure')
    call expect_refusal(stat, 'not one number')
    call expect(size(fit%values('aic', stat)) == 0, 'no values after a failure')
    call expect_refusal(stat, 'the result has no aic')
    call expect(size(fit%labels(stat)) == 0, 'no labels after a failure')
    call expect_refusal(stat, 'linreg_fit_groups')
    call fit%free()
    view = fit%view('rank', stat)
    call expect_refusal(stat, 'the result is empty')
    call expect(rows%rows(stat) == 0, 'no rows after a failure')
    call expect_refusal(stat, 'does not exist yet')
  end subroutine

  !> Whether a line of the file starts with `first` and holds `second`.
  logical function has_line(unit, first, second)
    integer, intent(in) :: unit
    character(*), intent(in) :: first, second
    character(200) :: line
    integer :: failure
    rewind (unit)
    has_line = .false.
    do while (.not. has_line)
      read (unit, '(a)', iostat=failure) line
      if (failure /= 0) return
      has_line = index(adjustl(line), first) == 1 .and. index(line, second) > 0
    end do
  end function

  subroutine the_table_is_printed()
    integer :: unit
    call linreg_summarize(x, exact(:, 1) + 0.25d0 * x(:, 3) + 1d-9 * y(:, 2)**2, fit)
    open (newunit=unit, status='scratch')
    call fit%print(unit, features=[character(8) :: 'strain', 'shear', 'rotation'], targets=['stress'])
    call expect(has_line(unit, 'rotation', '3.25'), 'a row with its name')
    rewind (unit)
    call fit%print(unit)
    call expect(has_line(unit, 'x3', '3.25'), 'names from 1')
    call fit%print(unit, features=['a'], stat=stat)
    call expect_refusal(stat, '1 name')
    close (unit)
    call linreg_fit(x, y, fit)
    call fit%print(stat=stat)
    call expect_refusal(stat, 'must come from a summary')
  end subroutine
end program
