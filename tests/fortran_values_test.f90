!> Copies of results and accumulators are independent, however they are made. Nothing here is freed by hand unless
!> that is what is tested, so the count of leases and the leak check at exit test finalisation.
program fortran_values_test
  use linreg
  use linreg_leases, only: lease_count
  use fortran_checks
  implicit none
  integer, parameter :: n = 12
  type :: solver
    type(linreg_result) :: fit
    type(linreg_accumulator) :: rows
  end type
  real(c_double) :: x(n)
  integer :: k

  x = [(k, k=1, n)]
  call results_are_copied()
  call accumulators_are_copied()
  call holders_are_copied()
  call freeing_is_optional_and_repeatable()
  call a_copy_at_any_step_has_the_same_state()
  call threads_have_their_own()
  call devices_free_themselves()
  call c_handles_are_borrowed()
  call expect(lease_count() == 0, 'a handle outlived its variable')

contains

  type(linreg_result) function line(slope) result(fit)
    real(c_double), intent(in) :: slope
    call linreg_summarize(x, slope * x + 1, fit)
  end function

  type(linreg_accumulator) function stream(slope) result(rows)
    real(c_double), intent(in) :: slope
    call rows%create(1, 1)
    call rows%add(x, slope * x + 1)
  end function

  subroutine expect_stream(rows, count, slope, what)
    type(linreg_accumulator), intent(in) :: rows
    integer, intent(in) :: count
    real(c_double), intent(in) :: slope
    character(*), intent(in) :: what
    type(linreg_result) :: fit
    call expect(rows%rows() == count, what)
    call rows%solve(fit)
    call expect_line(fit, slope, 1d0, what)
  end subroutine

  subroutine results_are_copied()
    type(linreg_result) :: r, q, three(3)
    type(linreg_result), allocatable :: sourced, list(:)
    real(c_double) :: bounds(n, 2)
    r = line(2d0)
    q = r
    three = r
    allocate (sourced, source=r)
    list = [r]
    call linreg_fit(x, 5 * x + 1, r)
    list = [list, r]
    r = r
    call linreg_fit(x, 7 * x + 1, three(2))
    call expect_line(r, 5d0, 1d0, 'the original')
    call r%free()
    call expect_line(q, 2d0, 1d0, 'assignment')
    call expect_line(three(3), 2d0, 1d0, 'an array element')
    call expect_line(sourced, 2d0, 1d0, 'allocate(source=)')
    call expect_line(list(1), 2d0, 1d0, 'an array that grew')
    call expect_line(list(2), 5d0, 1d0, 'its new element')
    call expect_line(line(4d0), 4d0, 1d0, 'a function result')
    call linreg_intervals(x, sourced, linreg_confidence, 0.9d0, bounds)
    call expect_close([bounds], [2 * x + 1, 2 * x + 1], 'intervals from a copy')
  end subroutine

  subroutine accumulators_are_copied()
    type(linreg_accumulator) :: a, b, three(3)
    type(linreg_accumulator), allocatable :: sourced, moved, list(:)
    a = stream(2d0)
    b = a
    three = a
    allocate (sourced, source=a)
    list = [a]
    call a%add(x, 4 * x + 1)
    list = [list, a]
    call three(2)%add(x, 6 * x + 1)
    call expect_stream(a, 2 * n, 3d0, 'the original')
    call expect_stream(b, n, 2d0, 'assignment')
    a = b
    call expect_stream(a, n, 2d0, 'rolling back')
    call a%merge(three(2))
    call expect_stream(a, 3 * n, 10d0 / 3, 'a merge')
    a = a
    call expect_stream(a, 3 * n, 10d0 / 3, 'assignment to itself')
    call a%free()
    call expect_stream(three(1), n, 2d0, 'an array element')
    call sourced%add(x, 8 * x + 1)
    call move_alloc(sourced, moved)
    call expect_stream(moved, 2 * n, 5d0, 'allocate(source=)')
    call expect_stream(list(1), n, 2d0, 'an array that grew')
    call expect_stream(list(2), 2 * n, 3d0, 'its new element')
    call expect_stream(stream(4d0), n, 4d0, 'a function result')
    three = three(3:1:-1)
    call expect_stream(three(2), 2 * n, 4d0, 'an array that overlaps itself')
  end subroutine

  subroutine start(state, slope)
    type(solver), intent(out) :: state
    real(c_double), intent(in) :: slope
    state%fit = line(slope)
    state%rows = stream(slope)
  end subroutine

  subroutine holders_are_copied()
    type(solver) :: first, second
    type(solver), allocatable :: many(:)
    class(solver), allocatable :: polymorphic
    call start(first, 2d0)
    second = first
    allocate (many(2), source=first)
    allocate (polymorphic, source=first)
    call start(first, 9d0)
    call many(1)%rows%add(x, 4 * x + 1)
    call polymorphic%rows%add(x, 6 * x + 1)
    call expect_line(second%fit, 2d0, 1d0, 'a component')
    call expect_stream(second%rows, n, 2d0, 'a component')
    call expect_stream(many(1)%rows, 2 * n, 3d0, 'a component of an element')
    call expect_stream(many(2)%rows, n, 2d0, 'a component of another element')
    call expect_stream(polymorphic%rows, 2 * n, 4d0, 'a component of a polymorphic variable')
  end subroutine

  subroutine freeing_is_optional_and_repeatable()
    type(solver) :: first, second
    integer :: stat
    call start(first, 2d0)
    second = first
    call first%fit%free()
    call first%fit%free()
    call first%rows%free()
    call first%rows%free()
    call first%rows%add(x, x, stat=stat)
    call expect_refusal(stat, 'call `create` or `load`')
    first = second
    call second%rows%free()
    call linreg_fit(x, x(2:), first%fit, stat=stat)
    call expect_line(first%fit, 2d0, 1d0, 'a failure leaves the result')
    call first%rows%create(1, 0, stat)
    call first%rows%add(x, x(2:), stat=stat)
    call expect_stream(first%rows, n, 2d0, 'a failure leaves the accumulator')
  end subroutine

  !> The batches vary in size, precision and weights, so that copies are made with the journal at every stage.
  subroutine a_copy_at_any_step_has_the_same_state()
    type(linreg_accumulator) :: rows, copy
    integer(c_int8_t), allocatable :: original_bytes(:), copy_bytes(:)
    real(c_double), allocatable :: batch(:, :)
    integer :: step, count
    call rows%create(4, 2)
    do step = 1, 200
      count = merge(400, mod(step, 7), mod(step, 50) == 0)
      batch = reshape(noise(7 * count, step), [count, 7])
      select case (mod(step, 4))
      case (0)
        call rows%add(batch(count:1:-1, :4), batch(:, 5:6))
      case (1)
        call rows%add(batch(:, :4), real(batch(:, 5:6)), weights=real(abs(batch(:, 7))))
      case (2)
        call rows%add(real(batch(:, :4)), batch(:, 5:6), weights=batch(:, 7) > 0)
      case (3)
        call rows%add(batch(:, :4), batch(:, 5:6), mask=logical(batch(:, 7) > 0, c_bool))
        call rows%decay(0.9d0)
      end select
      copy = rows
      call rows%save(original_bytes)
      call copy%save(copy_bytes)
      call expect(all(copy_bytes == original_bytes), 'the checkpoint of a copy')
    end do
  end subroutine

  subroutine threads_have_their_own()
    integer, parameter :: cases = 200
    type(linreg_result) :: kept(cases), scratch
    type(linreg_accumulator) :: seed, total
    real(c_double) :: slopes(cases)
    integer :: i
    !$omp parallel do num_threads(4)
    do i = 1, cases
      block
        type(linreg_result) :: fit
        call linreg_fit(x, i * x + 1, fit)
        slopes(i) = fit%value('coefficients')
        kept(i) = fit
      end block
    end do
    call expect_close(slopes, [(1d0 * i, i=1, cases)], 'results in a block')
    call expect_line(kept(77), 77d0, 1d0, 'a result that a thread kept')

    scratch = line(2d0)
    !$omp parallel do num_threads(4) private(scratch)
    do i = 1, cases
      call linreg_fit(x, -i * x, scratch)
      slopes(i) = scratch%value('coefficients')
    end do
    call expect_close(slopes, [(-1d0 * i, i=1, cases)], 'private results')
    call expect_line(scratch, 2d0, 1d0, 'the original of a private result')

    !$omp parallel do num_threads(4)
    do i = 1, cases
      block
        type(linreg_accumulator) :: rows
        rows = stream(2d0 * i)
        call rows%solve(kept(i))
      end block
    end do
    call expect_line(kept(77), 154d0, 1d0, 'accumulators in a block')

    call seed%create(1, 1)
    total = seed
    !$omp parallel num_threads(4) firstprivate(seed)
    !$omp do
    do i = 1, cases
      call seed%add(x, i * x + 1)
    end do
    !$omp critical
    call total%merge(seed)
    !$omp end critical
    call seed%free()  ! gfortran 12 does not finalise the variables of a clause.
    !$omp end parallel
    call expect_stream(total, cases * n, (cases + 1) / 2d0, 'firstprivate accumulators')
    call expect(seed%rows() == 0, 'the original of a firstprivate accumulator')
  end subroutine

  subroutine devices_free_themselves()
    type(linreg_options) :: options, copy
    type(linreg_result) :: fit
    integer :: i, stat
    do i = 1, 3
      options%device = linreg_cpu(i)
      call linreg_fit(x, 2 * x + 1, fit, options)
      call linreg_fit(x, 2 * x + 1, fit, linreg_options(device=linreg_cpu(i)))
      call expect(lease_count() == 1, 'one device at a time')
    end do
    copy = options
    call linreg_fit(x, 2 * x + 1, fit, copy)
    call expect(lease_count() == 1, 'a copy shares the device')
    call options%device%free()
    call expect(lease_count() == 0, 'a device that was freed by hand')
    !$omp parallel do num_threads(4) private(fit)
    do i = 1, 16
      call linreg_fit(x, 2 * x + 1, fit, copy)
      call expect_line(fit, 2d0, 1d0, 'a copy that outlived its device')
    end do
    call expect(lease_count() == 1, 'such a copy opens the device once')
    options%device = linreg_cpu(-1, stat)
    call expect(stat == linreg_invalid_argument, 'a negative number of threads')
  end subroutine

  subroutine c_handles_are_borrowed()
    type(linreg_options) :: options
    type(linreg_result) :: fit
    type(c_ptr) :: handle
    call expect(c_device_cpu(1, handle) == linreg_ok, 'a device from C')
    call linreg_fit(x, 2 * x, fit, linreg_options(no_intercept=1, device=linreg_cpu(1), team=c_null_ptr))
    call expect_line(fit, 2d0, 0d0, 'a C handle in a constructor')
    options%device = handle
    call linreg_fit(x, 3 * x + 1, fit, options)
    call expect_line(fit, 3d0, 1d0, 'a C handle that was assigned')
    call c_device_free(handle)
    options%device = linreg_cpu(1)
    call c_device_free(options%device)
  end subroutine
end program
