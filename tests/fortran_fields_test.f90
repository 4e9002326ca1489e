module spy
  use, intrinsic :: iso_c_binding
  implicit none
  real(c_double), pointer :: watched(:, :, :) => null()

contains

  !> After the first epoch, it scales `watched`. A call that works on a copy would not see that.
  integer(c_int) function shrink_once(epoch, loss, model, context) bind(c) result(halt)
    integer(c_int64_t), value :: epoch
    real(c_double), value :: loss
    type(c_ptr), value :: model, context
    if (epoch == 1) watched = 0.9d0 * watched
    halt = 0
  end function
end module

!> A field, however it lies, gives what the matrix of its points gives. Its ghost cells hold NaN.
program fortran_fields_test
  use, intrinsic :: ieee_arithmetic
  use linreg
  use fortran_checks
  use spy
  implicit none
  integer, parameter :: nx = 6, ny = 5, nz = 4, d = 3, k = 2, n = nx * ny * nz
  real(c_double), target :: x(n, d), y(n, k), s(n), nan
  real(c_double), target :: phi(0:nx + 1, 0:ny + 1, 0:nz + 1, d), tau(0:nx + 1, 0:ny + 1, 0:nz + 1, k)
  real(c_double), target :: first(d, 0:nx + 1, 0:ny + 1, 0:nz + 1), volume(nx, ny, nz)
  integer :: ids(n), i, stat
  type(linreg_result) :: got, wanted

  nan = ieee_value(nan, ieee_quiet_nan)
  x = reshape(noise(n * d, 0), shape(x))
  y = matmul(x, reshape([1d0, 2d0, 3d0, -1d0, 0d0, 4d0], [d, k])) + 5 + reshape(noise(n * k, 900), shape(y))
  s = 2 + noise(n, 2000)
  ids = [(mod(i, 7) + 1, i=1, n)]
  phi = nan
  tau = nan
  phi(1:nx, 1:ny, 1:nz, :) = reshape(x, [nx, ny, nz, d])
  tau(1:nx, 1:ny, 1:nz, :) = reshape(y, [nx, ny, nz, k])
  first = reshape(phi, shape(first), order=[2, 3, 4, 1])
  volume = reshape(s, shape(volume))

  call fields_lie_in_any_way()
  call every_section_is_its_points()
  call shapes_are_never_guessed()
  call masks_leave_out_anything()
  call every_routine_takes_an_interior(phi(1:nx, 1:ny, 1:nz, :), tau(1:nx, 1:ny, 1:nz, :))
  call outputs_leave_ghost_cells_alone()
  call a_large_field_goes_in_slabs()
  call a_bad_value_is_named_by_its_point()
  call fields_are_not_copied()

contains

  subroutine fields_lie_in_any_way()
    real(c_double), target :: blocks(0:nx + 1, 0:ny + 1, 2, d, 2)
    call linreg_fit(x, y(:, 1), wanted, weights=s)
    call linreg_fit(reshape(x, [nx, ny, nz, d]), reshape(y(:, 1), [nx, ny, nz]), got, weights=volume)
    call expect_same_model(got, wanted, 'whole fields')
    call linreg_fit(phi(1:nx, 1:ny, 1:nz, :), tau(1:nx, 1:ny, 1:nz, 1), got, weights=volume)
    call expect_same_model(got, wanted, 'interiors')
    call linreg_fit(first(:, 1:nx, 1:ny, 1:nz), tau(1:nx, 1:ny, 1:nz, 1), got, weights=s)
    call expect_same_model(got, wanted, 'an interior with the features first')
    call linreg_fit(phi(1:nx, 1:ny, 1:nz, :), y(:, 1), got, linreg_options(weights=linreg_view_of(s)), feature_dim=4)
    call expect_same_model(got, wanted, 'an interior and lists')
    call linreg_fit(reshape(x, [nx * ny, nz, d]), reshape(y(:, 1), [nx * ny, nz]), got, weights=s)
    call expect_same_model(got, wanted, 'a grid of two dimensions')
    blocks(:, :, :, :, 1) = phi(:, :, 1:2, :)
    blocks(:, :, :, :, 2) = phi(:, :, 3:4, :)
    call linreg_fit(linreg_borrow(blocks(1:nx, 1:ny, :, :, :)), reshape(y(:, 1), [nx, ny, 2, 2]), got, weights=s, &
                    feature_dim=4)
    call expect_same_model(got, wanted, 'blocks of a mesh')
    call linreg_fit(x, y, wanted)
    call linreg_fit(reshape(x, [d, n], order=[2, 1]), reshape(y, [k, n], order=[2, 1]), got, feature_dim=1)
    call expect_same_model(got, wanted, 'phi(nf, npoints)')
    call linreg_fit(phi(1:nx, 1:ny, 1:nz, :), y, got, feature_dim=4)
    call expect_same_model(got, wanted, 'several targets in a matrix')
    call linreg_fit(x(:, 2), y, wanted)
    call linreg_fit(phi(1:nx, 1:ny, 1:nz, 2), tau(1:nx, 1:ny, 1:nz, :), got, feature_dim=4)
    call expect_same_model(got, wanted, 'a single feature')
  end subroutine

  !> Strides in either direction, planes, lines, and sections too sparse to enclose, in both precisions.
  subroutine every_section_is_its_points()
    integer, parameter :: ranges(3, 6) = reshape([1, 9, 1, 2, 8, 1, 1, 9, 2, 8, 2, -1, 4, 4, 1, 2, 9, 5], [3, 6])
    real(c_double) :: u(9, 9, 9, 2), v(9, 9, 9)
    real(c_float) :: single(9, 9, 9, 2)
    integer :: a, b, c
    single = reshape(real(noise(size(u), 0)), shape(u))
    u = single
    v = reshape(noise(size(v), 77), shape(v))
    do i = 0, 6**3 - 1
      a = mod(i, 6) + 1
      b = mod(i / 6, 6) + 1
      c = i / 36 + 1
      associate (p => ranges(:, a), q => ranges(:, b), r => ranges(:, c))
        associate (us => u(p(1):p(2):p(3), q(1):q(2):q(3), r(1):r(2):r(3), :), &
                   ss => single(p(1):p(2):p(3), q(1):q(2):q(3), r(1):r(2):r(3), :), &
                   vs => v(p(1):p(2):p(3), q(1):q(2):q(3), r(1):r(2):r(3)))
          if (size(vs) < 7) cycle
          call linreg_fit(reshape(us, [size(vs), 2]), [vs], wanted)
          call linreg_fit(us, vs, got, feature_dim=4)
          call expect_same_model(got, wanted, 'a section')
          call linreg_fit(ss, vs, got, feature_dim=4)
          call expect_same_model(got, wanted, 'a section in single precision')
        end associate
      end associate
    end do
  end subroutine

  subroutine shapes_are_never_guessed()
    associate (inside => phi(1:nx, 1:ny, 1:nz, :), target => tau(1:nx, 1:ny, 1:nz, 1))
      call linreg_fit(phi(1:3, 1:3, 1:3, :), tau(1:3, 1:3, 1:3, 1), got, stat=stat)
      call expect_refusal(stat, 'give feature_dim')
      call linreg_fit(inside, tau(1:nx, 1:ny, 1:nz, :), got, stat=stat)
      call expect_refusal(stat, 'give feature_dim')
      call linreg_fit(inside(:, :, :, 1), target, got, stat=stat)
      call expect_refusal(stat, 'give feature_dim')
      call linreg_fit(transpose(x), y(:, 1), got, stat=stat)
      call expect_refusal(stat, 'X has 3 rows, but y has 120; if the features of X come first, give feature_dim=1')
      call linreg_fit(phi, target, got, stat=stat, feature_dim=4)
      call expect_refusal(stat, 'the points of X have the shape (8, 7, 6), but y has the shape (6, 5, 4)')
      call linreg_fit(inside, target, got, weights=reshape(s, [ny, nx, nz]), stat=stat)
      call expect_refusal(stat, 'weights has the shape (5, 6, 4)')
      call linreg_fit(inside, target, got, mask=s(2:) > 0, stat=stat)
      call expect_refusal(stat, 'mask has the shape (119)')
      call linreg_fit(inside, target, got, mask=volume, stat=stat)
      call expect_refusal(stat, 'the mask must be logical or integer')
      call linreg_fit(inside, target, got, stat=stat, feature_dim=6)
      call expect_refusal(stat, 'feature_dim cannot be 6')
      call linreg_fit(inside(2:1, :, :, :), target(2:1, :, :), got, stat=stat)
      call expect_refusal(stat, 'X has no rows')
    end associate
  end subroutine

  subroutine masks_leave_out_anything()
    logical :: fluid(0:nx + 1, 0:ny + 1, 0:nz + 1)
    real(c_double) :: holed(0:nx + 1, 0:ny + 1, 0:nz + 1)
    integer, allocatable :: rows(:)
    fluid = .false.
    fluid(1:nx, 1:ny, 1:nz) = reshape(ids > 2, [nx, ny, nz])
    holed = merge(tau(:, :, :, 1), nan, fluid)
    rows = pack([(i, i=1, n)], ids > 2)
    call linreg_fit(x(rows, :), y(rows, 1), wanted)
    call linreg_fit(phi, holed, got, mask=fluid)
    call expect_same_model(got, wanted, 'a mask on the whole field')
    call linreg_fit(phi, holed, got, mask=merge(7, 0, fluid))
    call expect_same_model(got, wanted, 'a mask of integers')
    fluid(0, :, :) = .true.  ! It lies outside the section, so it must not count.
    call linreg_fit(x(rows, :), y(rows, 1), wanted, weights=s(rows))
    call linreg_fit(phi(1:nx, 1:ny, 1:nz, :), holed(1:nx, 1:ny, 1:nz), got, weights=volume, &
                    mask=fluid(1:nx, 1:ny, 1:nz))
    call expect_same_model(got, wanted, 'a mask and weights on the interior')
  end subroutine

  subroutine every_routine_takes_an_interior(u, v)
    real(c_double), intent(in) :: u(:, :, :, :), v(:, :, :, :)
    type(linreg_descent_options), parameter :: batches = linreg_descent_options(0.1, epochs=3, batch_size=16)
    type(linreg_accumulator) :: rows, copy
    integer :: validation
    call linreg_gradient(x, y, x(:k * d, 1), s(:k), wanted)
    call linreg_gradient(u, v, x(:k * d, 1), s(:k), got, feature_dim=4)
    call expect_same_model(got, wanted, 'the gradient')
    call linreg_descend(x, y, wanted, descent=batches)
    call linreg_descend(u, v, got, descent=batches, feature_dim=4)
    call expect_same_model(got, wanted, 'mini-batches')
    call linreg_summarize(x, y, wanted, clusters=ids)
    call linreg_summarize(u, v, got, clusters=reshape(ids, [nx, ny, nz]), feature_dim=4)
    call expect_close([got%std_errors%coefficients, got%aic, got%df_test, 1d0 * got%rows], &
                      [wanted%std_errors%coefficients, wanted%aic, 6d0, 1d0 * n], 'clusters')
    call linreg_summarize(x, y, wanted, summary=linreg_summary_options(linreg_hc3))
    call linreg_summarize(u, v, got, summary=linreg_summary_options(linreg_hc3), feature_dim=4)
    call expect_close([got%std_errors%coefficients], [wanted%std_errors%coefficients], 'HC3')
    do validation = linreg_generalized, linreg_k_fold_r_squared
      call linreg_fit_ridge(x, y, wanted, ridge=linreg_ridge_options([1, 10], validation=validation))
      call linreg_fit_ridge(u, v, got, ridge=linreg_ridge_options([1, 10], validation=validation), feature_dim=4)
      call expect_close([got%scores], [wanted%scores], 'a search over penalties')
    end do
    call linreg_fit_ridge(x, y, wanted, ridge=linreg_ridge_options([10], validation=linreg_k_fold_r_squared, folds=3))
    call linreg_fit_ridge(u, v, got, ridge=linreg_ridge_options([(10, i=1, k)], validation=linreg_no_validation), &
                          feature_dim=4)
    call expect_same_model(got, wanted, 'a penalty for each target')
    call linreg_fit_groups(x, y, wanted, labels=ids)
    call linreg_fit_groups(u, v, got, labels=reshape(ids, [nx, ny, nz]), feature_dim=4)
    call expect_close([got%groups%coefficients], [wanted%groups%coefficients], 'groups')
    call linreg_fit(x, y, wanted)
    call rows%create(d, k)
    do i = 1, nz
      call rows%add(u(:, :, i, :), v(:, :, i, :), feature_dim=3)
    end do
    copy = rows
    call copy%solve(got)
    call expect_same_model(got, wanted, 'planes in an accumulator')
  end subroutine

  subroutine outputs_leave_ghost_cells_alone()
    real(c_double) :: out(0:nx + 1, 0:ny + 1, 0:nz + 1, 2 * k), plain(n, 2 * k)
    call linreg_summarize(x, y, wanted, weights=s)
    associate (u => phi(1:nx, 1:ny, 1:nz, :), inside => out(1:nx, 1:ny, 1:nz, :))
      out = -7
      call linreg_predict(u, wanted, inside(:, :, :, :k), feature_dim=4)
      call expect_close([inside(:, :, :, :k)], [matmul(x, wanted%coefficients) + spread(wanted%intercepts, 1, n)], &
                        'predictions')
      call expect(count(out /= -7) == n * k, 'the ghost cells after predict')
      call linreg_intervals(x, wanted, linreg_prediction, 0.9d0, plain, weights=s)
      call linreg_intervals(u, wanted, linreg_prediction, 0.9d0, inside, weights=volume, feature_dim=4)
      call expect_close([inside], [plain], 'intervals')
      call linreg_diagnose(x, y, wanted, plain(:, :k + 1), weights=s)
      call linreg_diagnose(u, y, wanted, inside(:, :, :, :k + 1), weights=s, feature_dim=4)
      call expect_close([inside], [plain], 'diagnostics')
      call expect(count(out /= -7) == size(inside), 'the ghost cells after intervals and diagnostics')
    end associate
  end subroutine

  !> Its 50 planes of 900 points make two slabs, of different lengths.
  subroutine a_large_field_goes_in_slabs()
    real(c_double), allocatable :: u(:, :, :, :), out(:, :, :)
    u = reshape(noise(2 * 32 * 32 * 52, 0), [2, 32, 32, 52])
    allocate (out(32, 32, 52), source=0d0)
    call linreg_predict(u(:, 2:31, 2:31, 2:51), [2d0, 3d0], [9d0], out(2:31, 2:31, 2:51))
    call expect_close([out(2:31, 2:31, 2:51)], [2 * u(1, 2:31, 2:31, 2:51) + 3 * u(2, 2:31, 2:31, 2:51) + 9], 'slabs')
    call expect(count(out /= 0) == 30 * 30 * 50, 'the ghost cells of slabs')
    u(2, 4, 9, 48) = nan
    call linreg_predict(u(:, 2:31, 2:31, 2:51), [2d0, 3d0], [9d0], out(2:31, 2:31, 2:51), stat=stat)
    call expect_message('the point (3, 8, 47)')
  end subroutine

  subroutine a_bad_value_is_named_by_its_point()
    real(c_double) :: spoilt(0:nx + 1, 0:ny + 1, 0:nz + 1)
    spoilt = tau(:, :, :, 1)
    spoilt(2, 5, 3) = nan
    call linreg_fit(phi(1:nx, 1:ny, 1:nz, :), spoilt(1:nx, 1:ny, 1:nz), got, stat=stat)
    call expect(stat == linreg_invalid_data, 'NaN in the interior')
    call expect_message('the point (2, 5, 3), counting from 1')
  end subroutine

  !> The callback scales first a feature, and then the target.
  subroutine fields_are_not_copied()
    real(c_double), target :: both(0:nx + 1, 0:ny + 1, 0:nz + 1, d + 1)
    type(linreg_descent_options) :: descent
    real(c_double) :: scaled(n, d + 1)
    descent = linreg_descent_options(0.3d0, 2000, force_gradient_kernel=.true., on_epoch=c_funloc(shrink_once))
    do i = d, d + 1
      both(:, :, :, :d) = phi
      both(:, :, :, d + 1) = tau(:, :, :, 1)
      watched => both(:, :, :, i)
      call linreg_descend(both(1:nx, 1:ny, 1:nz, :d), both(1:nx, 1:ny, 1:nz, d + 1), got, descent=descent)
      scaled = reshape([x, y(:, 1)], shape(scaled))
      scaled(:, i) = 0.9d0 * scaled(:, i)
      call linreg_fit(scaled(:, :d), scaled(:, d + 1), wanted)
      call expect_same_model(got, wanted, 'an interior, changed during the call')
    end do
  end subroutine
end program
