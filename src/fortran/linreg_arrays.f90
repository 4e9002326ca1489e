!> Fortran arrays as linreg's views and labels.
module linreg_arrays
  use linreg_c
  implicit none
  private
  public :: linreg_view_of, linreg_device_array, linreg_labels_of, view_as_column, make_contiguous

  !> Any view, as data for a call.
  type, public, bind(c) :: linreg_array
    type(linreg_view) :: view
  end type

  ! A program calls the first two directly. A Fortran procedure in between would be given a temporary copy of a
  ! component such as `cells%a`, and return the address of that.
  interface
    !> A view of a real array of one or two dimensions, or of any section or component of one. The array needs the
    !> TARGET attribute if the view outlives the statement. Anything else gets a type that every call refuses.
    type(linreg_view) function linreg_view_of(array) bind(c, name='linreg_fortran_view')
      import
      type(*), intent(in), target :: array(..)
    end function
    !> The array, which may be a section or a component, needs the TARGET attribute.
    type(linreg_labels) function linreg_labels_of(values) bind(c, name='linreg_fortran_labels')
      import
      integer(c_int64_t), intent(in), pointer :: values(:)
    end function
    logical(c_bool) function flatten(array, count, out) bind(c, name='linreg_fortran_flatten')
      import
      type(*), intent(in) :: array(..)
      integer(c_int64_t), value :: count
      real(c_double), intent(out) :: out(*)
    end function
    subroutine gather(labels, out) bind(c, name='linreg_fortran_gather')
      import
      type(linreg_labels), intent(in) :: labels
      integer(c_int64_t), intent(out) :: out(*)
    end subroutine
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

  !> The elements of a real, integer or logical array of any rank, in array element order. A real column is viewed
  !> where it lies, and anything else in `copy`.
  subroutine view_as_column(array, view, copy)
    type(*), intent(in), target :: array(..)
    type(linreg_view), intent(out) :: view
    real(c_double), allocatable, target, intent(out) :: copy(:)
    view = linreg_view_of(array)
    if (rank(array) == 0 .or. (view%cols == 1 .and. any(view%type == [linreg_f32, linreg_f64]))) return
    allocate (copy(size(array, kind=c_int64_t)))
    if (flatten(array, size(copy, kind=c_int64_t), copy)) view = linreg_view_of(copy)
  end subroutine

  !> The library takes labels without gaps, so those that have gaps are moved to `copy`.
  subroutine make_contiguous(labels, copy)
    type(linreg_labels), intent(inout) :: labels
    integer(c_int64_t), allocatable, target, intent(out) :: copy(:)
    if (labels%stride == 1 .or. labels%count < 2) return
    allocate (copy(labels%count))
    call gather(labels, copy)
    labels = linreg_labels(c_loc(copy), labels%count)
  end subroutine
end module
