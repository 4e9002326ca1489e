!> The lasso and constraints from Fortran. The columns are orthogonal with a mean square of 1, so each answer is known.
program fortran_penalties_test
  use linreg
  use fortran_checks
  implicit none
  real(c_double) :: x(16, 3), y(16), factors(3)
  type(linreg_result) :: fit, other
  type(linreg_accumulator) :: halves(2)
  integer :: i, j, stat

  x = reshape([((merge(1, -1, btest(i, j)), i=0, 15), j=0, 2)], shape(x))
  y = 5 + matmul(x, [3d0, -2d0, 0.25d0])

  call linreg_fit_lasso(x, y, fit, lasso=linreg_lasso_options(0.5))
  call expect_close([fit%coefficients, fit%intercepts], [2.5d0, -1.5d0, 0d0, 5d0], 'soft thresholding')
  call expect(fit%duality_gaps(1) < 1d-13 .and. .not. allocated(fit%scores), 'the gap, and no scores')
  factors = [0, 1, 2]
  call linreg_fit_lasso(x, y, fit, lasso=linreg_lasso_options([1, 2], l1_ratios=0.5, penalty_factors=factors(3:1:-1)))
  call expect_close([fit%path_coefficients(:, 1, 2)], [1d0 / 3, -0.5d0, 0.25d0], 'a path with reversed factors')

  call linreg_fit_lasso(x, y, fit, lasso=linreg_lasso_options(path_length=4, keep_path=.true.), &
                        fold_labels=[(i / 8, i=0, 15)])
  call expect_close([fit%penalties, fit%penalty], [3d0, 0.3d0, 0.03d0, 0.003d0, 0.003d0], 'the grid and the choice')
  call expect_close([fit%scores(1, 2)], [2 * 0.3d0**2 + 0.25d0**2], 'a score')
  call expect(fit%at_edge .and. all(shape(fit%fold_scores) == [1, 4, 2]) .and. allocated(fit%model_1se), 'the folds')
  do i = 1, 2
    call halves(i)%create(3)
    call halves(i)%add(x(8 * i - 7:8 * i, :), y(8 * i - 7:8 * i))
  end do
  call linreg_accumulator_fit_lasso(halves, other, lasso=linreg_lasso_options(path_length=4))
  call expect_close([other%scores], [fit%scores], 'accumulators as folds')
  call halves(1)%fit_lasso(fit, lasso=linreg_lasso_options(1, positive=.true.))
  call expect_close([fit%coefficients], [2d0, 0d0, 0d0], 'a positive lasso from a stream')

  call linreg_fit_constrained(x, y, fit, constraints=linreg_constraints(lower=-1, upper=[2, 2, 0]))
  call expect_close([fit%coefficients], [2d0, -1d0, 0d0], 'bounds')
  call halves(2)%fit_constrained(fit, constraints=linreg_constraints( &
                                 equalities=reshape([1, 0, 1, 0, 0, 1], [2, 3]), equality_values=[3, 7]))
  call expect_close([fit%coefficients], [4d0, -1d0, 7d0], 'equalities, a row for each')
  call linreg_fit_constrained(x, y, fit, linreg_options(ridge=16), linreg_constraints(penalty_matrix=[0, 1, 0], prior=4))
  call expect_close([fit%coefficients], [3d0, 1d0, 0.25d0], 'a matrix and a prior')

  call linreg_fit_constrained(x, y, fit, constraints=linreg_constraints(lower=1, upper=0), stat=stat)
  call expect_refusal(stat, 'cross')
  call linreg_fit_constrained(x, y, fit, constraints=linreg_constraints(equalities=x(:3, :2)), stat=stat)
  call expect_refusal(stat, 'a column for each')
end program
