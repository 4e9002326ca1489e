!> Fields on a grid as the rows of a matrix, where a row is a point.
!>
!> The library's views have one stride between rows. A whole field has that, but the interior of one does not. There,
!> the rows are all cells from the section's first to its last, and a mask leaves out the ghost cells among them. X
!> decides which row each point is. Any other argument that lies otherwise is copied to match.
module linreg_fields
  use linreg_c
  use linreg_errors
  use linreg_arrays
  implicit none
  private
  public :: find_grid, conform, enclose, lies_in_rows, place, copy_back, slab_of, name_point

  !> Copying X reads, writes and then reads it again, in fresh memory. That costs about as much as reading so many rows
  !> for each point, so a sparser section is copied.
  integer, parameter :: most_rows_per_point = 4

  !> The point with subscripts i(:), counted from 0, is row sum(i * steps).
  type, public :: grid
    integer :: rank = 0
    integer :: feature_dim = 0  !< Of X as it was passed.
    integer(c_int64_t) :: extents(most_dimensions) = 1, steps(most_dimensions) = 0
    integer(c_int64_t) :: points = 0, rows = 0
    integer(c_int64_t) :: planes_before = 0  !< For a slab: where it starts in the last dimension.
  end type

  !> An argument with values for each point. Once it conforms, it has the grid's dimensions and then one of columns.
  type, public :: field
    type(layout) :: array = layout()
    type(layout) :: placed = layout()  !< `array`, or its copy.
    integer(c_int64_t), allocatable :: copy(:)
  end type

contains

  !> Moves dimension `dim` to the end. One past the last adds a dimension of extent 1.
  type(layout) function with_columns(array, dim) result(moved)
    type(layout), intent(in) :: array
    integer, intent(in) :: dim
    moved = array
    if (dim > array%rank) then
      moved%rank = array%rank + 1
      moved%extents(moved%rank) = 1
      moved%strides(moved%rank) = 0
    else
      moved%extents(dim:array%rank - 1) = array%extents(dim + 1:array%rank)
      moved%strides(dim:array%rank - 1) = array%strides(dim + 1:array%rank)
      moved%extents(array%rank) = array%extents(dim)
      moved%strides(array%rank) = array%strides(dim)
    end if
  end function

  !> The grid of a field that conforms, with a row for each point in array element order.
  subroutine number_points(points, array)
    type(grid), intent(inout) :: points
    type(layout), intent(in) :: array
    integer :: d
    points%rank = array%rank - 1
    points%points = 1
    do d = 1, points%rank
      points%extents(d) = array%extents(d)
      points%steps(d) = points%points
      points%points = points%points * array%extents(d)
    end do
    points%rows = points%points
  end subroutine

  !> Makes X conform to its own grid. `dim` is its dimension of features, or 0 if the shapes must tell: a matrix has
  !> them second, and a field has them in the one dimension that its `partner` lacks.
  integer(c_int) function find_grid(points, x, dim, partner) result(status)
    type(grid), intent(out) :: points
    type(layout), intent(inout) :: x
    integer(c_int64_t), intent(in) :: dim
    type(layout), intent(in), optional :: partner
    type(layout) :: moved
    integer :: d, matches
    status = linreg_ok
    if (x%rank == 0) then
      status = refuse('X must be an array')
    else if (dim < 0 .or. dim > x%rank + 1 .or. (dim == 1 .and. x%rank == 1)) then
      status = refuse('feature_dim cannot be '//trim(decimal([dim]))//' for an X of shape '//trim(shape_of(x)))
    else if (dim > 0 .or. x%rank <= 2) then
      points%feature_dim = merge(int(dim), 2, dim > 0)
    else
      matches = 0
      do d = 1, merge(x%rank, 0, present(partner))
        moved = with_columns(x, d)
        if (partner%rank /= x%rank - 1 .or. any(moved%extents(:partner%rank) /= partner%extents(:partner%rank))) cycle
        matches = matches + 1
        points%feature_dim = d
      end do
      if (matches /= 1) status = refuse('the shapes do not say which dimension of X, of shape '//trim(shape_of(x))// &
                                        ', holds the features: give feature_dim')
    end if
    if (status /= linreg_ok) return
    x = with_columns(x, points%feature_dim)
    call number_points(points, x)
  end function

  character(402) function shape_of(array)
    type(layout), intent(in) :: array
    shape_of = '('//trim(decimal(array%extents(:array%rank)))//')'
  end function

  !> Gives an argument the dimensions of the grid. It may have them already, or be a list of the points. With
  !> `has_columns`, it may have a further dimension, in the same place as the features of X.
  integer(c_int) function conform(points, array, name, has_columns) result(status)
    type(grid), intent(in) :: points
    type(layout), intent(inout) :: array
    character(*), intent(in) :: name
    logical, intent(in) :: has_columns
    type(layout) :: moved
    character(:), allocatable :: hint
    status = linreg_ok
    moved = with_columns(array, merge(points%feature_dim, array%rank + 1, has_columns .and. array%rank > points%rank))
    if (moved%rank == points%rank + 1) then
      if (all(moved%extents(:points%rank) == points%extents(:points%rank))) then
        array = moved
        return
      end if
    end if
    ! A matrix with a row for each point. Where that could also be read as above, it has been.
    if (array%rank == 1 .or. (array%rank == 2 .and. (points%rank > 1 .or. array%extents(2) == 1))) then
      moved = with_columns(array, 2)
      if (moved%extents(1) == points%points .and. (has_columns .or. moved%extents(2) == 1)) then
        array%rank = points%rank + 1
        array%extents(:array%rank) = [points%extents(:points%rank), moved%extents(2)]
        array%strides(:array%rank) = [packed_steps(points) * moved%strides(1), moved%strides(2)]
        return
      end if
    end if
    ! Beside a matrix, one value for each row may have any shape.
    if (points%rank == 1 .and. .not. has_columns .and. array%rank > 0) then
      array = with_columns(array, array%rank + 1)
      if (product(array%extents(:array%rank)) == points%points) return
      status = refuse('X has '//trim(decimal([points%points]))//' rows, but '//name//' has '// &
                      trim(decimal([product(array%extents(:array%rank))])))
    else if (points%rank == 1 .and. array%rank > 0 .and. moved%rank == 2) then
      hint = ''
      if (points%feature_dim == 2 .and. moved%extents(1) > points%points) &
        hint = '; if the features of X come first, give feature_dim=1'
      status = refuse('X has '//trim(decimal([points%points]))//' rows, but '//name//' has '// &
                      trim(decimal(moved%extents(:1)))//hint)
    else
      status = refuse('the points of X have the shape ('//trim(decimal(points%extents(:points%rank)))//'), but '// &
                      name//' has the shape '//trim(shape_of(array)))
    end if
  end function

  function packed_steps(points) result(steps)
    type(grid), intent(in) :: points
    integer(c_int64_t) :: steps(points%rank)
    integer :: d
    steps = [(product(points%extents(:d - 1)), d=1, points%rank)]
  end function

  !> If X has gaps between its points, makes rows of the gaps too, provided that they are evenly spaced and few.
  subroutine enclose(points, x)
    type(grid), intent(inout) :: points
    type(layout), intent(in) :: x
    integer(c_int64_t) :: unit, other, rest, reach
    integer :: d
    if (lies_in_rows(points, x)) return
    unit = 0
    reach = 0
    do d = 1, points%rank
      if (points%extents(d) == 1) cycle
      if (x%strides(d) <= reach) return
      reach = reach + (points%extents(d) - 1) * x%strides(d)
      other = x%strides(d)
      do while (other /= 0)  ! Euclid's algorithm.
        rest = mod(unit, other)
        unit = other
        other = rest
      end do
    end do
    if (unit == 0) return
    if (reach / unit >= most_rows_per_point * points%points .and. x%memory == linreg_host) return
    points%steps(:points%rank) = x%strides(:points%rank) / unit
    points%rows = reach / unit + 1
  end subroutine

  !> Whether there is one stride between the rows of a field, in whole elements. If so, that is `stride`.
  logical function lies_in_rows(points, array, stride)
    type(grid), intent(in) :: points
    type(layout), intent(in) :: array
    integer(c_int64_t), intent(out), optional :: stride
    integer(c_int64_t) :: found
    integer :: first
    first = findloc(points%extents(:points%rank) > 1, .true., 1)
    found = 1
    lies_in_rows = .true.
    if (first > 0 .and. all(array%extents(:array%rank) > 0)) then
      found = array%strides(first) / (points%steps(first) * array%element_size)
      lies_in_rows = all(points%extents(:points%rank) == 1 .or. &
                         array%strides(:points%rank) == found * array%element_size * points%steps(:points%rank))
    end if
    if (mod(array%strides(array%rank), int(array%element_size, c_int64_t)) /= 0) lies_in_rows = .false.
    if (present(stride)) stride = found
  end function

  !> A view of a field's rows: where it lies, or else in a copy, whose other rows are zero. `type` and `element_size`
  !> are what the library needs. With `dense`, the rows must be neighbours, and `must_copy` asks for a copy anyway.
  integer(c_int) function place(points, self, name, view, type, element_size, dense, must_copy) result(status)
    type(grid), intent(in) :: points
    type(field), intent(inout), target :: self
    character(*), intent(in) :: name
    type(linreg_view), intent(out) :: view
    integer(c_int32_t), intent(in) :: type, element_size
    logical, intent(in) :: dense, must_copy
    type(grid) :: own
    integer(c_int64_t) :: stride, columns
    integer :: failure
    status = linreg_ok
    own = points
    if (self%array%rank /= points%rank + 1) call number_points(own, self%array)
    self%placed = self%array
    columns = self%array%extents(self%array%rank)
    view = linreg_view(self%array%data, type, self%array%memory, own%rows, columns, 1, &
                       self%array%strides(self%array%rank) / element_size)
    if (own%rows <= 0 .or. columns <= 0) return
    if (lies_in_rows(own, self%array, stride) .and. type == self%array%type .and. &
        element_size == self%array%element_size .and. (stride == 1 .or. .not. dense) .and. .not. must_copy) then
      view%row_stride = stride
      return
    end if
    if (self%array%memory /= linreg_host) then
      status = refuse(name//' is on the device, where it cannot be copied to the type or the layout that this call '// &
                      'needs: pass whole arrays, with a mask for any ghost cells')
      return
    else if (.not. c_associated(self%array%data)) then
      status = refuse(name//' is a null pointer')
      return
    end if
    if (allocated(self%copy)) deallocate (self%copy)
    allocate (self%copy((own%rows * columns * element_size + 7) / 8), stat=failure)
    if (failure /= 0) then
      call reword('the host has no memory for a copy of '//name)
      status = linreg_out_of_memory
      return
    end if
    if (own%rows > own%points) self%copy = 0
    self%placed%data = c_loc(self%copy)
    self%placed%type = type
    self%placed%element_size = element_size
    self%placed%strides(:own%rank) = own%steps(:own%rank) * element_size
    self%placed%strides(own%rank + 1) = own%rows * element_size
    call copy_elements(self%array, self%placed)
    view%data = self%placed%data
    view%col_stride = own%rows
  end function

  !> For an output that `place` had to copy.
  subroutine copy_back(self)
    type(field), intent(inout), target :: self
    if (c_associated(self%placed%data) .and. .not. c_associated(self%placed%data, self%array%data)) &
      call copy_elements(self%placed, self%array)
  end subroutine

  !> Of a field that conforms, `count` planes after the first `before`, in the last dimension of its points.
  type(layout) function slab_of(array, before, count) result(slab)
    type(layout), intent(in) :: array
    integer(c_int64_t), intent(in) :: before, count
    slab = array
    slab%extents(array%rank - 1) = count
    slab%data = transfer(transfer(array%data, 0_c_intptr_t) + before * array%strides(array%rank - 1), slab%data)
  end function

  !> A row's number means nothing to the owner of a field. This adds the point's subscripts to the last message.
  !> With a team, the row may be another rank's, whose grid is not known here.
  subroutine name_point(points, has_team)
    type(grid), intent(in) :: points
    logical, intent(in) :: has_team
    character(:), allocatable :: message
    integer(c_int64_t) :: row, subscripts(points%rank)
    integer :: start, digits, d
    if (points%rank < 2) return
    call c_string(c_last_error(), message)
    start = index(message, 'row ')
    digits = verify(message(start + 4:)//' ', '0123456789') - 1
    if (start == 0 .or. digits == 0) return
    if (has_team) then
      if (points%rows > points%points) call reword(message//'; the ghost cells between the points count as rows')
      return
    end if
    read (message(start + 4:start + 3 + digits), *) row
    subscripts = 1
    do d = points%rank, 1, -1
      if (points%extents(d) <= 1) cycle
      subscripts(d) = row / points%steps(d) + 1
      row = mod(row, points%steps(d))
    end do
    subscripts(points%rank) = subscripts(points%rank) + points%planes_before
    call reword(message//'; that is the point ('//trim(decimal(subscripts))//'), counting from 1')
  end subroutine
end module
