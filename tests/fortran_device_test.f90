!> Results and rows on the emulated GPU. With any argument, it ends by using a copy whose original is gone.
program fortran_device_test
  use linreg
  use linreg_leases, only: lease_count
  use fortran_checks
  implicit none
  type(linreg_options) :: options

  options%device = linreg_cuda(0)
  call copies_share_a_result_on_the_device()
  call expect(lease_count() == 0, 'a handle outlived its result')
  call c_device_free(options%device)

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
end program
