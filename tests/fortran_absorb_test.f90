!> Absorbed categories, for matrices and for the interiors of fields.
program fortran_absorb_test
  use linreg
  use fortran_checks
  implicit none
  integer, parameter :: n = 48
  real(c_double) :: x(n, 2), y(n), dummies(n, 7), out(n)
  integer :: ids(n, 2), i, j, stat
  type(linreg_result) :: fit, wanted

  x = reshape(noise(2 * n, 0), shape(x))
  ids(:, 1) = [(10 * mod(i, 4), i=1, n)]
  ids(:, 2) = [(mod(i / 5, 3), i=1, n)]
  y = matmul(x, [2, -1]) + ids(:, 1) + noise(n, 500)
  dummies(:, :2) = x
  dummies(:, 3:5) = reshape([(merge(1, 0, ids(:, 1) == 10 * j), j=1, 3)], [n, 3])
  dummies(:, 6:7) = reshape([(merge(1, 0, ids(:, 2) == j), j=1, 2)], [n, 2])
  call linreg_summarize(dummies, y, wanted)

  call a_matrix_has_the_fit_of_dummies()
  call an_interior_has_the_same_fit()
  call mistakes_are_refused()

contains

  subroutine a_matrix_has_the_fit_of_dummies()
    real(c_double) :: fitted(n)
    call linreg_summarize(x, y, fit, absorb=ids)
    call expect_close(fit%coefficients(:, 1), wanted%coefficients(:2, 1), 'coefficients')
    call expect_close(fit%std_errors%coefficients(:, 1), wanted%std_errors%coefficients(:2, 1), 'errors')
    call expect(all(fit%effects(1)%levels == [0, 10, 20, 30]), 'levels')
    call expect_close(fit%effects(1)%values(2:, 1) - fit%effects(1)%values(1, 1), &
                      wanted%coefficients(3:5, 1), 'effects')
    call expect(fit%singletons == 0 .and. fit%within_r_squared(1) < fit%r_squared(1), 'within R2')
    call linreg_predict(x, fit, out, absorb=int(ids, c_int64_t))
    call linreg_predict(dummies, wanted, fitted)
    call expect_close(out, fitted, 'predictions')
  end subroutine

  subroutine an_interior_has_the_same_fit()
    real(c_double) :: field(0:9, 0:7, 2), predicted(0:9, 0:7)
    field = huge(1d0)
    field(1:8, 1:6, :) = reshape(x, [8, 6, 2])
    call linreg_fit(field(1:8, 1:6, :), reshape(y, [8, 6]), fit, absorb=reshape(ids, [8, 6, 2]))
    call expect_close(fit%coefficients(:, 1), wanted%coefficients(:2, 1), 'coefficients of a field')
    call linreg_predict(field(1:8, 1:6, :), fit, predicted(1:8, 1:6), absorb=reshape(ids, [8, 6, 2]))
    call expect_close([predicted(1:8, 1:6)], out, 'predictions of a field')
  end subroutine

  subroutine mistakes_are_refused()
    call linreg_predict(x, fit, out, stat=stat)
    call expect_refusal(stat, 'give the labels')
    call linreg_predict(x, fit, out, stat=stat, absorb=ids(:, 1))
    call expect_refusal(stat, 'effects of 2 categories')
    call linreg_predict(x, fit, out, stat=stat, absorb=ids + 1)
    call expect_message('has not seen')
    call linreg_predict(dummies, wanted, out, stat=stat, absorb=ids)
    call expect_refusal(stat, 'no absorbed effects')
    call linreg_fit(x, y, fit, stat=stat, absorb=x)
    call expect_refusal(stat, 'must be integers')
  end subroutine
end program
