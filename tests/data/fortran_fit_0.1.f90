!> A tour from Fortran. It is built with floating-point traps on.
program fortran_fit
  use, intrinsic :: ieee_arithmetic
  use linreg
  implicit none
  real(c_double), target :: x(200, 3), y(200), fitted(200), bounds(200, 2), extra(200, 2), spread(3, 3), grid(2)
  integer(c_int64_t), target :: group(200)
  integer(c_int8_t), allocatable :: checkpoint(:)
  type(linreg_result) :: fit, other
  type(linreg_accumulator) :: rows(2)
  integer :: i, stat

  x = reshape([(sin(1d0 * i * i), i=1, 600)], shape(x))
  y = 3 * x(:, 1) - 2 * x(:, 3) + 5 + 1d-3 * x(:, 2)
  group = [(mod(i, 4), i=1, 200)]

  ! Sections and either precision go in as they are.
  call linreg_summarize(x(:, 1:3:2), y, fit, weights=real(1 + x(:, 2)**2))
  print '(a, 2f9.5, a, f9.6)', 'w =', fit%values('coefficients'), ', R^2 =', fit%value('r_squared')
  call expect(fit%values('coefficients'), [3d0, -2d0])
  call linreg_predict(x(:, 1:3:2), fit%values('coefficients'), fit%values('intercepts'), fitted)
  call linreg_intervals(x(:, 1:3:2), fit, linreg_prediction, 0.95d0, bounds)
  call linreg_diagnose(x(:, 1:3:2), y, fit, extra)
  call linreg_covariance(fit, 0, spread)
  call expect([fitted, bounds(:, 2), fitted + extra(:, 1)], [y, y, y])
  call expect([sqrt(spread(3, 3)) / fit%value('std_errors.intercepts')], [1d0])

  call linreg_gradient(x, y, [3d0, 1d-3, -2d0], [4d0], other)
  call expect(other%values('intercepts'), [-2d0])
  call linreg_descend(x, y, other, descent=linreg_descent_options(learning_rate=0.2d0, epochs=200))
  call expect(other%values('intercepts'), [5d0])
  grid = [1d3, 1d-3]
  call linreg_fit_ridge(x, y, other, ridge=linreg_ridge_options(penalties=c_loc(grid), penalty_count=2))
  call expect(other%values('chosen') * 1d3, [1d0])
  call linreg_fit_groups(x, y, other, groups=linreg_group_options(labels=linreg_labels_of(group)))
  call expect([other%table('coefficients'), 1d0 * other%labels()], [(3d0, 0d0, -2d0, i=1, 4), 0d0, 1d0, 2d0, 3d0])

  call rows(1)%create(3, 1)
  call rows(1)%add(x(1:100, :), y(1:100))
  call rows(1)%save(checkpoint)
  call rows(2)%load(checkpoint)
  call rows(2)%add(x(101:, :), y(101:))
  call rows(2)%solve(other, linreg_options(ridge=1d-6))
  call expect([other%values('intercepts'), 1d0 * rows(2)%rows()], [5d0, 200d0])
  call linreg_accumulator_fit_ridge(rows, other, ridge=linreg_ridge_options(validation=linreg_k_fold))
  call expect(other%values('intercepts'), [5d0])

  ! Squares that overflow trap nothing, and bad data is an error like any other.
  call linreg_fit(x * 1d200, y, other)
  call expect(other%values('coefficients') * 1d200, [3d0, 0d0, -2d0])
  x(7, 2) = ieee_value(1d0, ieee_positive_inf)
  call linreg_fit(x, y, other, stat=stat)
  if (stat /= linreg_invalid_data) error stop 'bad data went unnoticed'
  print '(2a)', 'as expected: ', linreg_message()
  call linreg_fit(linreg_device_array(c_loc(x), 200_c_int64_t, 3_c_int64_t), y, other, stat=stat)
  if (index(linreg_message(), 'labelled as device memory') == 0) error stop 'a host pointer went unnoticed'

  call fit%free()
  call other%free()
  call rows(1)%free()
  call rows(2)%free()

contains

  subroutine expect(got, wanted)
    real(c_double), intent(in) :: got(:), wanted(:)
    if (size(got) /= size(wanted)) error stop 'wrong size'
    if (any(abs(got - wanted) > 5d-3)) error stop 'wrong value'
  end subroutine
end program
