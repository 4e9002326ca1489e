!> The calls for a time loop: a kept factor, and the queued calls on the CPU.
program fortran_loop_test
  use, intrinsic :: ieee_arithmetic
  use linreg
  use linreg_leases, only: lease_count
  use fortran_checks
  implicit none
  integer, parameter :: nx = 5, ny = 4, d = 3, k = 2, n = nx * ny
  real(c_double), target :: x(n, d), y(n, k), phi(0:nx + 1, 0:ny + 1, d), tau(0:nx + 1, 0:ny + 1, k)
  type(linreg_result) :: got, wanted
  integer :: stat

  x = reshape(noise(n * d, 0), shape(x))
  y = reshape(noise(n * k, 400), shape(y))
  phi = ieee_value(1d0, ieee_quiet_nan)
  tau = phi(0, 0, 1)
  phi(1:nx, 1:ny, :) = reshape(x, [nx, ny, d])
  tau(1:nx, 1:ny, :) = reshape(y, [nx, ny, k])

  call a_factor_outlives_temporaries()
  call a_factor_borrows_when_asked()
  call a_factor_is_shared_while_it_lasts()
  call queued_calls_give_what_waiting_ones_do()
  call a_queued_failure_sets_the_status()
  call expect(lease_count() == 0, 'a handle outlived its factorization')

contains

  !> AddressSanitizer overwrites what is freed, so a factor that kept a temporary's address would be wrong.
  subroutine a_factor_outlives_temporaries()
    type :: cell
      real(c_double) :: a, b
    end type
    type(cell) :: cells(n)
    type(linreg_factorization) :: factor
    real(c_double), allocatable :: features(:, :), weights(:)
    allocate (features, source=x)
    allocate (weights, source=2 + y(:, 2))
    call linreg_fit(x, y, wanted, linreg_options(ridge=0.5), weights=weights, mask=x(:, 1) < 0.8)
    call factor%create(features, linreg_options(ridge=0.5, device=linreg_cpu(1)), weights=weights, mask=x(:, 1) < 0.8)
    features = 0
    weights = 0
    call factor%solve(y, got)
    call expect_same_model(got, wanted, 'a factor of plain arrays')
    call expect(factor%rank() == d, 'the rank')
    call expect_close([factor%condition()], [got%condition], 'the condition')
    cells%b = x(:, 2)
    call factor%create(cells%b)
    call linreg_fit(x(:, 2), y(:, 1), wanted)
    call factor%solve(y(:, 1), got)
    call expect_same_model(got, wanted, 'a factor of a component')
    call factor%create(phi(1:nx, 1:ny, :), feature_dim=3)
    call linreg_fit(x, y, wanted)
    call factor%solve(tau(1:nx, 1:ny, :), got)
    call expect_same_model(got, wanted, 'a factor of a copied interior')
  end subroutine

  subroutine a_factor_borrows_when_asked()
    type(linreg_factorization) :: factor
    real(c_double) :: saved
    call linreg_fit(x, y, wanted)
    call factor%create(linreg_borrow(phi(1:nx, 1:ny, :)), feature_dim=3)
    call factor%solve(tau(1:nx, 1:ny, :), got)
    call expect_same_model(got, wanted, 'interiors')
    call factor%solve(y, got)
    call expect_same_model(got, wanted, 'an interior and a matrix')
    saved = phi(2, 2, 1)
    phi(2, 2, 1) = phi(0, 0, 1)
    call factor%solve(y, got, stat)
    call expect(stat == linreg_invalid_data, 'the factor reads the array itself')
    phi(2, 2, 1) = saved
    call factor%solve(tau(:, :, 1), got, stat)
    call expect_refusal(stat, 'the points of X have the shape (5, 4)')
    call factor%create(phi, stat=stat)
    call expect_refusal(stat, 'give feature_dim')
    call factor%solve(y, got)
    call expect_same_model(got, wanted, 'a failure leaves the factor')
  end subroutine

  subroutine a_factor_is_shared_while_it_lasts()
    type(linreg_factorization) :: factor, copy
    call factor%solve(y, got, stat)
    call expect_refusal(stat, 'does not exist yet')
    call factor%create(x)
    copy = factor
    call copy%solve(y, got)
    call expect_same_model(got, wanted, 'a copy')
    call factor%free()
    call copy%solve(y, got, stat)
    call expect_refusal(stat, 'the original was replaced or freed')
  end subroutine

  subroutine queued_calls_give_what_waiting_ones_do()
    type(linreg_factorization) :: factor
    real(c_double) :: w(d, k), b(k), dw(d, k), db(k), errors(k), loss, out(0:nx + 1, 0:ny + 1, k)
    integer(c_int32_t) :: status
    status = 0
    call factor%create(linreg_borrow(phi(1:nx, 1:ny, :)), feature_dim=3)
    call factor%queued_solve(tau(1:nx, 1:ny, :), w, b, status)
    call expect_close([w, b], [wanted%coefficients, wanted%intercepts], 'a queued solve')
    w = w + 1
    call linreg_gradient(x, y, w, b, got)
    call linreg_queued_gradient(phi(1:nx, 1:ny, :), tau(1:nx, 1:ny, :), w, b, dw, db, status, feature_dim=3, &
                                mean_squared_errors=errors, loss=loss)
    call expect_close([dw, db, errors, loss], [got%coefficients, got%intercepts, got%mean_squared_errors, got%loss], &
                      'a queued gradient')
    out = 0
    call linreg_queued_predict(phi(1:nx, 1:ny, :), w, b, out(1:nx, 1:ny, :), status, feature_dim=3)
    call expect_close([out(1:nx, 1:ny, :)], [matmul(x, w) + spread(b, 1, n)], 'queued predictions')
    call expect(count(out /= 0) == n * k, 'the ghost cells')
    call linreg_queued_check(status)
  end subroutine

  subroutine a_queued_failure_sets_the_status()
    real(c_double) :: dw(d)
    integer(c_int32_t) :: status
    integer(c_int64_t) :: long
    status = 0
    call linreg_queued_gradient(phi, tau(:, :, 1), x(:d, 1), gradient=dw, status=status, stat=stat)
    call expect(stat == linreg_ok .and. all(ieee_is_nan(dw)), 'a bad value is no error of the call')
    call linreg_queued_check(status, stat)
    call expect(stat == linreg_invalid_data, 'the status')
    call linreg_queued_gradient(x, y(:, 1), x(:d, 1), gradient=dw, status=long, stat=stat)
    call expect_refusal(stat, 'one integer(int32)')
  end subroutine
end program
