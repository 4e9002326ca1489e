!> Where the elements of a Fortran array lie, and the ways in which a program can say so itself.
module linreg_arrays
  use linreg_c
  use linreg_errors
  implicit none
  private
  public :: linreg_view_of, linreg_labels_of, linreg_borrow, linreg_on_device, linreg_device_array
  public :: linreg_csr, linreg_csc
  public :: layout_of, layout_of_view, layout_of_labels, matrix_of, copy_elements

  !> The types of element besides linreg_f32 and linreg_f64.
  integer(c_int32_t), parameter, public :: unknown_type = -1, integer_type = 100, logical_type = 101
  !> For `linreg_device_array`: labels, a mask or a status.
  integer(c_int32_t), parameter, public :: linreg_i32 = 132, linreg_i64 = 164
  !> Fortran's 15, and one for the columns.
  integer, parameter, public :: most_dimensions = 16

  type, public, bind(c) :: layout
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: type = unknown_type, memory = linreg_host, element_size = 1, rank = 0
    !> Whether the program vouches for the address. A plain argument may be a copy that lasts for one call.
    logical(c_bool) :: lasts = .false.
    integer(c_int64_t) :: extents(most_dimensions) = 0
    integer(c_int64_t) :: strides(most_dimensions) = 0  !< In bytes.
    type(c_sparse) :: sparse = c_sparse()  !< If `type` is c_sparse_type. Its format is 0 if its arrays were unfit.
  end type

  !> Stands for an array in a call. `linreg_array(view)` makes one of any view.
  type, public, bind(c) :: linreg_array
    type(linreg_view) :: view
    type(layout), private :: whole = layout()
  end type

  ! A program calls these C functions directly. A Fortran procedure in between would be given a temporary copy of a
  ! component such as `cells%a`, or with a pointer as its dummy argument, the address of `cells`.
  interface
    !> A view of a real array of one or two dimensions, or of any section or component of one. The array needs the
    !> TARGET attribute if the view outlives the statement. Anything else gets a type that every call refuses.
    type(linreg_view) function linreg_view_of(array) bind(c, name='linreg_fortran_view')
      import
      type(*), intent(in), target :: array(..)
    end function
    !> An array whose address is on the GPU, as under OpenACC's `use_device` or OpenMP's `use_device_addr`.
    type(linreg_array) function linreg_on_device(array) bind(c, name='linreg_fortran_on_device')
      import
      type(*), intent(in), target :: array(..)
    end function
  end interface

  !> A real array of any rank, where it lies. It needs the TARGET attribute, so the compiler refuses an expression.
  interface linreg_borrow
    type(linreg_array) function borrow_f32(array) bind(c, name='linreg_fortran_borrow_f32')
      import
      real(c_float), intent(in), pointer :: array(..)
    end function
    type(linreg_array) function borrow_f64(array) bind(c, name='linreg_fortran_borrow_f64')
      import
      real(c_double), intent(in), pointer :: array(..)
    end function
  end interface

  !> Labels for a type of options. The array, which may be a section or a component, needs the TARGET attribute.
  interface linreg_labels_of
    type(linreg_labels) function labels_of_32(values) bind(c, name='linreg_fortran_labels32')
      import
      integer(c_int32_t), intent(in), pointer :: values(:)
    end function
    type(linreg_labels) function labels_of_64(values) bind(c, name='linreg_fortran_labels64')
      import
      integer(c_int64_t), intent(in), pointer :: values(:)
    end function
  end interface

  interface
    type(layout) function layout_of(array) bind(c, name='linreg_fortran_layout')
      import
      type(*), intent(in), target :: array(..)
    end function
    type(layout) function layout_of_view(view) bind(c, name='linreg_fortran_layout_of_view')
      import
      type(linreg_view), intent(in) :: view
    end function
    type(linreg_view) function matrix_of(array) bind(c, name='linreg_fortran_matrix')
      import
      type(layout), intent(in) :: array
    end function
    !> Both are on the host and of one shape. The type stays, or else it becomes f64 or a 64-bit integer.
    subroutine copy_elements(from, to) bind(c, name='linreg_fortran_copy')
      import
      type(layout) :: from, to
    end subroutine
  end interface

contains

  !> A column-major array on a GPU, such as `c_devloc(x)` in CUDA Fortran. Its columns lie `ld` elements apart.
  type(linreg_array) function linreg_device_array(address, rows, cols, type, ld) result(array)
    type(c_ptr), intent(in) :: address
    class(*), intent(in) :: rows
    class(*), intent(in), optional :: cols, type, ld
    associate (view => array%view)
      view = linreg_view(address, linreg_f64, linreg_device, to_integer(rows, 'rows'), 1, 1, to_integer(rows, 'rows'))
      if (present(cols)) view%cols = to_integer(cols, 'cols')
      if (present(ld)) view%col_stride = to_integer(ld, 'ld')
      if (present(type)) view%type = int(to_integer(type, 'type'), c_int32_t)
      if (view%col_stride < view%rows) error stop 'linreg: `ld` must not be less than the number of rows'
      if (view%type /= linreg_i32 .and. view%type /= linreg_i64) return
      array%whole = layout(address, integer_type, linreg_device, merge(4, 8, view%type == linreg_i32), 2, .true.)
      array%whole%extents(:2) = [view%rows, view%cols]
      array%whole%strides(:2) = [view%row_stride, view%col_stride] * array%whole%element_size
    end associate
  end function

  !> A sparse X by rows, with offsets and indices from 1. The three arrays need the TARGET attribute and must be
  !> contiguous. Each may be a linreg_array on the device.
  type(linreg_array) function linreg_csr(values, offsets, indices, cols) result(array)
    type(*), intent(in), target :: values(..), offsets(..), indices(..)
    class(*), intent(in) :: cols
    array%whole = sparse_layout(c_csr, [layout_of(values), layout_of(offsets), layout_of(indices)], &
                                to_integer(cols, 'cols'))
  end function

  !> The same by columns.
  type(linreg_array) function linreg_csc(values, offsets, indices, rows) result(array)
    type(*), intent(in), target :: values(..), offsets(..), indices(..)
    class(*), intent(in) :: rows
    array%whole = sparse_layout(c_csc, [layout_of(values), layout_of(offsets), layout_of(indices)], &
                                to_integer(rows, 'rows'))
  end function

  !> `parts` are the values, the offsets and the indices, and `length` is that of a line.
  type(layout) function sparse_layout(format, parts, length) result(x)
    integer(c_int32_t), intent(in) :: format
    type(layout), intent(in) :: parts(3)
    integer(c_int64_t), intent(in) :: length
    logical :: are_fit
    x = layout(type=c_sparse_type, memory=parts(1)%memory, rank=2, lasts=.true.)
    x%extents(:2) = [parts(2)%extents(1) - 1, length]
    if (format == c_csc) x%extents(:2) = x%extents(2:1:-1)
    are_fit = all(parts%rank == 1 .or. (parts%rank == 2 .and. parts%extents(2) == 1)) .and. &
              all(parts%strides(1) == parts%element_size .or. parts%extents(1) <= 1) .and. &
              all(parts%memory == x%memory) .and. all(parts(2:)%type == integer_type) .and. &
              parts(1)%extents(1) == parts(3)%extents(1)
    x%sparse = c_sparse(parts(1)%data, parts(2)%data, parts(3)%data, x%extents(1), x%extents(2), parts(1)%extents(1), &
                        merge(format, 0_c_int32_t, are_fit), parts(1)%type, x%memory, parts(2)%element_size, &
                        parts(3)%element_size, 1)
  end function

  type(layout) function layout_of_labels(labels) result(array)
    type(linreg_labels), intent(in) :: labels
    array = layout(labels%data, integer_type, iand(labels%memory, not(c_labels_32)), &
                   merge(4, 8, iand(labels%memory, c_labels_32) /= 0), 1, .true.)
    array%extents(1) = labels%count
    array%strides(1) = int(labels%stride, c_int64_t) * array%element_size
  end function
end module
