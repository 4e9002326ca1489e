!> Fortran arrays as linreg's views, with no copy.
module linreg_arrays
  use linreg_c
  implicit none
  private
  public :: linreg_view_of, linreg_device_array, linreg_labels_of

  !> Any view, as data for a call.
  type, public :: linreg_array
    type(linreg_view) :: view
  end type

  !> A view of an array of one or two dimensions, or of any section of one. The array needs the TARGET attribute if
  !> the view outlives the statement.
  interface linreg_view_of
    module procedure view_f32, view_f64
  end interface

contains

  !> A column-major array on a GPU, such as `c_devloc(x)` in CUDA Fortran or `c_loc(x)` under `use_device`.
  type(linreg_array) function linreg_device_array(address, rows, cols, type) result(array)
    type(c_ptr), intent(in) :: address
    integer(c_int64_t), intent(in) :: rows, cols
    integer(c_int), intent(in), optional :: type
    array%view = linreg_view(address, linreg_f64, linreg_device, rows, cols, 1, rows)
    if (present(type)) array%view%type = type
  end function

  !> The array needs the TARGET attribute.
  type(linreg_labels) function linreg_labels_of(values) result(labels)
    integer(c_int64_t), intent(in), pointer, contiguous :: values(:)
    labels = linreg_labels(count=size(values, kind=c_int64_t))
    if (labels%count > 0) labels%data = c_loc(values)
  end function

  !> From the addresses of the first element, and of its neighbours where it has any.
  type(linreg_view) function laid_out(extents, first, below, beside, type) result(view)
    integer(c_int64_t), intent(in) :: extents(2)
    type(c_ptr), intent(in) :: first, below, beside
    integer(c_int), intent(in) :: type
    integer(c_intptr_t) :: steps(2), bytes
    bytes = merge(4, 8, type == linreg_f32)
    steps = [transfer(below, bytes), transfer(beside, bytes)] - transfer(first, bytes)
    view = linreg_view(first, type, linreg_host, extents(1), extents(2), steps(1) / bytes, steps(2) / bytes)
    if (any(mod(steps, bytes) /= 0)) view%type = -1
  end function

  type(linreg_view) function view_f32(array) result(view)
    real(c_float), intent(in), target :: array(..)
    integer(c_int64_t) :: n(2)
    n = 1
    view = linreg_view(rows=0, cols=1)
    select rank (array)
    rank (1)
      n(1) = size(array, kind=c_int64_t)
      if (n(1) > 0) view = laid_out(n, c_loc(array(1)), c_loc(array(min(n(1), 2_c_int64_t))), &
                                    c_loc(array(1)), linreg_f32)
    rank (2)
      n = shape(array, kind=c_int64_t)
      view = linreg_view(rows=n(1), cols=n(2))
      if (all(n > 0)) view = laid_out(n, c_loc(array(1, 1)), c_loc(array(min(n(1), 2_c_int64_t), 1)), &
                                      c_loc(array(1, min(n(2), 2_c_int64_t))), linreg_f32)
    rank default
      view%type = -1
    end select
  end function

  type(linreg_view) function view_f64(array) result(view)
    real(c_double), intent(in), target :: array(..)
    integer(c_int64_t) :: n(2)
    n = 1
    view = linreg_view(rows=0, cols=1)
    select rank (array)
    rank (1)
      n(1) = size(array, kind=c_int64_t)
      if (n(1) > 0) view = laid_out(n, c_loc(array(1)), c_loc(array(min(n(1), 2_c_int64_t))), &
                                    c_loc(array(1)), linreg_f64)
    rank (2)
      n = shape(array, kind=c_int64_t)
      view = linreg_view(rows=n(1), cols=n(2))
      if (all(n > 0)) view = laid_out(n, c_loc(array(1, 1)), c_loc(array(min(n(1), 2_c_int64_t), 1)), &
                                      c_loc(array(1, min(n(2), 2_c_int64_t))), linreg_f64)
    rank default
      view%type = -1
    end select
  end function
end module
