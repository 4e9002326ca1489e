!> Results and rows on the emulated GPU. With any argument, it ends by using a copy whose original is gone.
program fortran_device_test
  use linreg
  use linreg_leases, only: lease_count
  use fortran_checks
  implicit none
  type(linreg_options) :: options
  integer(c_int), target :: lent = 0

  interface
    type(c_ptr) function upload(from, bytes) bind(c)
      import
      type(*), intent(in) :: from(*)
      integer(c_size_t), value :: bytes
    end function
    subroutine download(from, to, bytes) bind(c)
      import
      type(c_ptr), value :: from
      type(*) :: to(*)
      integer(c_size_t), value :: bytes
    end subroutine
    subroutine release(address) bind(c)
      import
      type(c_ptr), value :: address
    end subroutine
    subroutine pool_allocate() bind(c)
    end subroutine
    subroutine pool_deallocate() bind(c)
    end subroutine
  end interface

  options%device = linreg_cuda(0)
  call copies_share_a_result_on_the_device()
  call expect(lease_count() == 1, 'a handle outlived its result')
  call arrays_have_a_leading_dimension_and_labels()
  call fields_lie_on_the_device()
  call queued_calls_stay_on_the_device()
  call c_device_free(options%device)
  call a_device_frees_itself()
  call expect(lease_count() == 0 .and. lent == 0, 'something outlived its device')

contains

  subroutine copies_share_a_result_on_the_device()
    integer(c_int64_t), target :: labels(8)
    type(linreg_result) :: fits, copy
    type(linreg_result), allocatable :: sourced
    type(linreg_accumulator) :: rows, copied_rows
    type(linreg_array) :: slopes, intercepts
    real(c_double) :: x(8)
    x = [1, 2, 3, 4, 5, 6, 7, 8]
    labels = [1, 1, 2, 2, 3, 3, 4, 4]
    call linreg_fit_groups(x, labels * x + 2 * labels + 1, fits, options, &
                           linreg_group_options(labels=linreg_labels_of(labels), memory=linreg_device))
    copy = fits
    allocate (sourced, source=fits)
    deallocate (sourced)
    slopes = linreg_array(copy%view('coefficients'))
    intercepts = linreg_array(fits%view('intercepts'))
    call expect(slopes%view%memory == linreg_device, 'the result is on the device')

    ! Group g has the slope g and the intercept 2 g + 1.
    call rows%create(1, 1)
    call rows%add(slopes, intercepts, options)
    copied_rows = rows
    call copied_rows%solve(fits)
    call expect_line(fits, 2d0, 1d0, 'a copy of an accumulator with rows from the device')
    call expect(all(copy%labels() == [1, 2, 3, 4]), 'the labels of a copy')
    if (command_argument_count() > 0) slopes = linreg_array(copy%view('coefficients'))
  end subroutine

  subroutine arrays_have_a_leading_dimension_and_labels()
    integer, parameter :: n = 20, ld = 23
    real(c_float) :: x(ld, 2)
    real(c_double) :: y(n)
    integer(c_int32_t) :: ids(n)
    type(c_ptr) :: x_there, ids_there
    type(linreg_array) :: features
    type(linreg_result) :: got, wanted
    integer :: i
    x = reshape(real(noise(size(x), 0)), shape(x))
    y = noise(n, 99)
    ids = [(mod(i, 3), i=1, n)]
    x_there = upload(x, c_sizeof(x))
    ids_there = upload(ids, c_sizeof(ids))
    features = linreg_device_array(x_there, n, 2, linreg_f32, ld=ld)
    call linreg_fit(x(:n, :), y, wanted, mask=ids)
    call linreg_fit(features, y, got, options, mask=linreg_device_array(ids_there, n, type=linreg_i32))
    call expect_same_model(got, wanted, 'a leading dimension, and a mask on the device')
    call expect(got%on_gpu .and. .not. wanted%on_gpu, 'where the fits ran')
    call linreg_fit_groups(x(:n, :), y, wanted, labels=ids)
    call linreg_fit_groups(features, y, got, options, labels=linreg_device_array(ids_there, n, type=linreg_i32))
    call expect_close([got%groups%coefficients], [wanted%groups%coefficients], 'labels on the device')
    call release(x_there)
    call release(ids_there)
  end subroutine

  !> Under OpenACC's `use_device`, an array is such a pointer. The emulator faults if the host reads through it.
  subroutine fields_lie_on_the_device()
    real(c_double) :: phi(6, 7, 5, 3), fitted(6, 7, 5)
    real(c_double), pointer :: there(:, :, :, :)
    type(c_ptr) :: address
    type(linreg_result) :: got, wanted
    integer :: stat
    phi = reshape(noise(size(phi), 0), shape(phi))
    address = upload(phi, c_sizeof(phi))
    call c_f_pointer(address, there, shape(phi))
    call linreg_fit(phi(2:5, 2:6, 2:4, :2), phi(2:5, 2:6, 2:4, 3), wanted)
    call linreg_fit(linreg_on_device(there(2:5, 2:6, 2:4, :2)), linreg_on_device(there(2:5, 2:6, 2:4, 3)), got, options)
    call expect_same_model(got, wanted, 'interiors on the device')
    call linreg_fit(linreg_on_device(there(2:5, 2:6, 2:4, :2)), phi(2:5, 2:6, 2:4, 3), got, &
                    linreg_options(device=linreg_cuda()))
    call expect_same_model(got, wanted, 'an interior on either side')
    call linreg_predict(linreg_on_device(there(2:5, 2:6, 2:4, :2)), got, fitted(2:5, 2:6, 2:4), options, stat)
    call expect_refusal(stat, 'X is on the device')
    call linreg_predict(phi(:, :, :, :2), got, fitted)
    call linreg_predict(linreg_on_device(there(:, :, :, :2)), got, linreg_on_device(there(:, :, :, 3)), options)
    call download(address, phi, c_sizeof(phi))
    call expect_close([phi(:, :, :, 3)], [fitted], 'predictions on the device')
    call release(address)
  end subroutine

  !> The columns of `table` are X, y, the model and the gradient. The status follows.
  subroutine queued_calls_stay_on_the_device()
    real(c_double) :: table(16, 5)
    real(c_double), pointer :: there(:, :)
    integer(c_int32_t) :: status(1)
    type(c_ptr) :: address, status_there
    type(linreg_factorization) :: factor
    type(linreg_array) :: x, y, w, b, flag
    type(linreg_result) :: wanted, slope
    integer :: stat
    table = reshape(noise(size(table), 0), shape(table))
    status = 0
    address = upload(table, c_sizeof(table))
    status_there = upload(status, c_sizeof(status))
    call c_f_pointer(address, there, shape(table))
    x = linreg_on_device(there(:, :2))
    y = linreg_on_device(there(:, 3))
    w = linreg_on_device(there(:2, 4))
    b = linreg_on_device(there(3, 4))
    flag = linreg_device_array(status_there, 1, type=linreg_i32)
    call linreg_fit(table(:, :2), table(:, 3), wanted)
    call linreg_gradient(table(:, :2), table(:, 3), table(:2, 4), table(3:3, 4), slope)
    call linreg_queued_gradient(x, y, w, b, linreg_on_device(there(4:5, 4)), status=flag, options=options)
    call factor%create(x, options)
    call factor%queued_solve(y, w, b, flag)
    call linreg_queued_predict(x, w, b, linreg_on_device(there(:, 5)), flag, options)
    call download(address, table, c_sizeof(table))
    call download(status_there, status, c_sizeof(status))
    call linreg_queued_check(status(1))
    call expect_close(table(:5, 4), [wanted%coefficients, wanted%intercepts, slope%coefficients], 'queued calls')
    call expect_close(table(:, 5), matmul(table(:, :2), table(:2, 4)) + table(3, 4), 'queued predictions')
    call linreg_queued_predict(x, w, b, y, status(1), options, stat)
    call expect_refusal(stat, 'the same memory')
    call factor%free()
    call release(address)
    call release(status_there)
  end subroutine

  subroutine a_device_frees_itself()
    type(linreg_options) :: local
    type(linreg_result) :: fit
    local = linreg_options(device=linreg_cuda(0, stream=0_c_intptr_t, memory_limit=2**26, allocator=linreg_allocator( &
                           allocate=c_funloc(pool_allocate), deallocate=c_funloc(pool_deallocate), &
                           context=c_loc(lent))))
    call linreg_fit(noise(9, 0), 2 * noise(9, 0), fit, local)
    call expect(fit%on_gpu .and. lent > 0, 'a device holds a workspace from its allocator')
  end subroutine
end program
