!> Newey-West errors, two-way clusters, joint tests and rolling fits, each against another call that must agree.
program fortran_series_test
  use, intrinsic :: iso_c_binding
  use linreg
  use fortran_checks
  implicit none
  call run()

contains

  subroutine run()
    integer, parameter :: n = 60
    real(c_double) :: x(n, 2), y(n), errors(3, 3)
    integer(c_int16_t) :: first(n), second(n)  ! Both need a copy.
    type(linreg_result) :: got, wanted
    type(linreg_test_result) :: test
    integer :: i, stat
    x = reshape(noise(2 * n, 1), [n, 2])
    y = x(:, 1) - 2 * x(:, 2) + noise(n, 500)

    call linreg_summarize(x, y, got, summary=linreg_summary_options(covariance=linreg_hac, lags=2))
    call expect(got%lags == 2, 'lags')
    associate (r => y - matmul(x, got%coefficients(:, 1)) - got%intercepts(1))
      call expect_close(got%durbin_watson, [sum((r(2:) - r(:n - 1))**2) / sum(r**2)], 'Durbin-Watson')
    end associate
    errors = got%covariance()
    test = got%test(reshape([1d0, 0d0, 0d0, 1d0], [2, 2]))
    call expect_close([test%f_statistic, test%df_numerator], [got%f_statistic(1), 2d0], 'all terms')
    test = got%test(reshape([0d0, 1d0, 0d0], [1, 3]), [-2d0])
    call expect_close([test%f_statistic], [(got%coefficients(2, 1) + 2)**2 / errors(2, 2)], 'one term')
    test = got%test(reshape([0d0, 1d0], [1, 2]), [1d0, 2d0], stat=stat)
    call expect_refusal(stat, 'one for each row')

    ! Where one way lies within the other, the outer one is all that counts.
    first = [(int(mod(i, 20), c_int16_t), i=1, n)]
    second = mod(first, 5_c_int16_t)
    call linreg_summarize(x, y, got, clusters=first, second_clusters=second)
    call linreg_summarize(x, y, wanted, clusters=second)
    call expect(all(got%cluster_counts == [20, 5]), 'cluster counts')
    call expect_close([got%std_errors%coefficients], [wanted%std_errors%coefficients], 'two-way clusters')

    call linreg_fit_rolling(x, y, 10, got, rolling=linreg_rolling_options(statistics=.true.), labels=second)
    call linreg_summarize(x(15::5, :), y(15::5), wanted)
    call expect(all(got%windows%statuses(:45) == linreg_group_empty), 'before the first window')
    call expect_close([got%windows%coefficients(:, :, n), got%windows%std_errors(:, :, n)], &
                      [wanted%coefficients, wanted%std_errors%coefficients], 'the last window')
    call linreg_fit_rolling(x, y, 0, got, stat=stat)
    call expect_refusal(stat, 'at least one row')
  end subroutine
end program
