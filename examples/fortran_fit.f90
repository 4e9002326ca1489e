!> A tour from Fortran. It is built with floating-point traps on.
program fortran_fit
  use, intrinsic :: ieee_arithmetic
  use linreg
  implicit none
  real(c_double), target :: x(200, 3), y(200), fitted(200), bounds(200, 2), extra(200, 2), spread(3, 3)
  integer :: group(200)
  integer(c_int8_t), allocatable :: checkpoint(:)
  type(linreg_result) :: fit, other
  type(linreg_accumulator) :: rows(2)
  type(linreg_accumulator) :: total
  real(c_double) :: slopes(4)
  integer :: i, stat

  x = reshape([(sin(1d0 * i * i), i=1, 600)], shape(x))
  y = 3 * x(:, 1) - 2 * x(:, 3) + 5 + 1d-3 * x(:, 2)
  group = [(mod(i, 4), i=1, 200)]

  ! Sections and either precision go in as they are.
  call linreg_summarize(x(:, 1:3:2), y, fit, weights=real(1 + x(:, 2)**2))
  call fit%print(features=['first', 'third'])
  call expect(fit%coefficients(:, 1), [3d0, -2d0])
  call linreg_predict(x(:, 1:3:2), fit, fitted)
  call linreg_intervals(x(:, 1:3:2), fit, linreg_prediction, 0.95, bounds)
  call linreg_diagnose(x(:, 1:3:2), y, fit, extra)
  spread = fit%covariance()
  call expect([fitted, bounds(:, 2), fitted + extra(:, 1)], [y, y, y])
  call expect(sqrt(spread(3, 3)) / fit%std_errors%intercepts, [1d0])

  call linreg_gradient(x, y, [3d0, 1d-3, -2d0], [4d0], other)
  call expect(other%intercepts, [-2d0])
  call linreg_descend(x, y, other, descent=linreg_descent_options(learning_rate=0.2d0, epochs=200))
  call expect(other%intercepts, [5d0])
  call linreg_fit_ridge(x, y, other, ridge=linreg_ridge_options(penalties=[1e3, 1e-3]))
  call expect(other%chosen * 1d3, [1d0])
  call linreg_fit_groups(x, y, other, labels=group)
  call expect([other%groups%coefficients, 1d0 * other%groups%labels], [(3d0, 0d0, -2d0, i=1, 4), 0d0, 1d0, 2d0, 3d0])

  call rows(1)%create(3, 1)
  call rows(1)%add(x(1:100, :), y(1:100))
  call rows(1)%save(checkpoint)
  call rows(2)%load(checkpoint)
  call rows(2)%add(x(101:, :), y(101:))
  call rows(2)%solve(other, linreg_options(ridge=1d-6))
  call expect([other%intercepts, 1d0 * rows(2)%rows()], [5d0, 200d0])
  call linreg_accumulator_fit_ridge(rows, other, ridge=linreg_ridge_options(validation=linreg_k_fold))
  call expect(other%intercepts, [5d0])

  ! A mask leaves rows out, whatever they hold.
  call linreg_fit(x, merge(y, ieee_value(1d0, ieee_quiet_nan), group > 0), other, mask=group > 0)
  call expect(other%intercepts, [5d0])

  ! In a parallel loop, variables of a BLOCK belong to one thread, and are freed at its end.
  call total%create(3, 1)
  !$omp parallel do
  do i = 1, 4
    block
      type(linreg_accumulator) :: part
      type(linreg_result) :: local
      call part%create(3, 1)
      call part%add(x(i::4, :), y(i::4))
      call part%solve(local)
      slopes(i) = sum(local%coefficients)
      !$omp critical
      call total%merge(part)
      !$omp end critical
    end block
  end do
  call expect([slopes, 1d0 * total%rows()], [1d0, 1d0, 1d0, 1d0, 200d0])

  ! Squares that overflow trap nothing, and bad data is an error like any other.
  call linreg_fit(x * 1d200, y, other)
  call expect(other%coefficients(:, 1) * 1d200, [3d0, 0d0, -2d0])
  x(7, 2) = ieee_value(1d0, ieee_positive_inf)
  call linreg_fit(x, y, other, stat=stat)
  if (stat /= linreg_invalid_data) error stop 'bad data went unnoticed'
  print '(2a)', 'as expected: ', linreg_message()
  call linreg_fit(linreg_device_array(c_loc(x), 200, 3), y, other, stat=stat)
  if (index(linreg_message(), 'labelled as device memory') == 0) error stop 'a host pointer went unnoticed'

  ! Freeing is optional, but Fortran never frees the variables of a main program.
  call total%free()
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
