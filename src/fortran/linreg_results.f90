!> Results as Fortran values.
!>
!> A result keeps its members in allocatable components, and no handle. So the compiler copies and frees it wherever
!> it would any such type, which includes the places that bypass defined assignment and final procedures.
!> Only the fits of groups on a GPU cannot be held so: they are leased, and a copy shares them while they last.
module linreg_results
  use linreg_c
  use linreg_arguments
  use linreg_leases
  implicit none
  private
  public :: keep, open_summary

  !> On the host, a member is row-major, and starts after `offset` of the result's numbers.
  type :: member
    character(64) :: name
    type(linreg_view) :: view
    integer(c_int64_t) :: offset
  end type

  !> A call that succeeds replaces what a result held.
  type, public :: linreg_result
    private
    type(member), allocatable :: members(:)
    real(c_double), allocatable :: numbers(:)
    integer(c_int64_t), allocatable :: group_labels(:)
    integer(c_int8_t), allocatable :: summary(:)
    type(lease), allocatable :: on_device
  contains
    procedure :: view => result_view, values => result_values, value => result_value, table => result_table
    procedure :: labels => result_labels, free => result_free
  end type

contains

  !> Ends a call that made the handle `fresh`: if it succeeded, `result` takes the contents, and the handle goes.
  subroutine keep(status, fresh, result, stat)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: fresh
    type(linreg_result), intent(inout), target :: result
    integer, intent(out), optional :: stat
    type(linreg_labels) :: labels
    integer(c_int64_t), pointer :: held(:)
    call check(status, stat)
    if (status /= linreg_ok) return
    call result%free()
    call copy_members(fresh, result)
    if (place_of(result, 'statuses') > 0) then
      call check(c_get_labels(fresh, labels))
      call c_f_pointer(labels%data, held, [labels%count])
      result%group_labels = held
    end if
    if (place_of(result, 'uncertainty.basis') > 0) call check(save_bytes(c_summary_save, fresh, result%summary))
    if (all(result%members%view%memory == linreg_host)) then
      call c_result_free(fresh)
    else
      call start_lease(result%on_device, fresh, c_funloc(c_result_free))
    end if
  end subroutine

  subroutine copy_members(handle, result)
    type(c_ptr), intent(in) :: handle
    type(linreg_result), intent(inout) :: result
    real(c_double), pointer :: flat(:)
    character(:), allocatable :: name
    type(linreg_view) :: view
    integer(c_int64_t) :: count, i, row, total
    count = 0
    do while (c_associated(c_member_name(handle, count)))
      count = count + 1
    end do
    allocate (result%members(count))
    total = 0
    do i = 1, count
      call c_string(c_member_name(handle, i - 1), name)
      call check(c_get(handle, name//c_null_char, view))
      result%members(i) = member(name, view, total)
      if (view%memory == linreg_host) total = total + view%rows * view%cols
    end do
    ! The spare element gives even a last member that is empty an address.
    allocate (result%numbers(total + 1), source=0.0_c_double)
    do i = 1, count
      view = result%members(i)%view
      if (view%memory /= linreg_host .or. view%rows * view%cols == 0) cycle
      call c_f_pointer(view%data, flat, [(view%rows - 1) * view%row_stride + view%cols])
      do row = 0, view%rows - 1
        associate (to => result%members(i)%offset + row * view%cols, from => row * view%row_stride)
          result%numbers(to + 1:to + view%cols) = flat(from + 1:from + view%cols)
        end associate
      end do
    end do
  end subroutine

  !> A handle on the summary that `result` holds, which the caller frees.
  integer(c_int) function open_summary(result, handle) result(status)
    type(linreg_result), intent(in), target :: result
    type(c_ptr), intent(out) :: handle
    handle = c_null_ptr
    if (allocated(result%summary)) then
      status = c_summary_load(c_loc(result%summary), size(result%summary, kind=c_size_t), handle)
    else
      status = c_refuse('the result must come from a summary'//c_null_char)
    end if
  end function

  !> The index of a member, or 0 if there is none of that name.
  integer function place_of(result, name) result(place)
    type(linreg_result), intent(in) :: result
    character(*), intent(in) :: name
    do place = size(result%members), 1, -1
      if (result%members(place)%name == name) return
    end do
  end function

  !> A member by its name, where it lies. The view is valid until the result is changed or freed.
  type(linreg_view) function result_view(self, name) result(view)
    class(linreg_result), intent(in), target :: self
    character(*), intent(in) :: name
    character(:), allocatable :: message
    integer :: i
    if (.not. allocated(self%members)) error stop 'linreg: the result is empty: no call has filled it, or it was freed'
    i = place_of(self, name)
    if (i == 0) then
      message = 'linreg: the result has no '//trim(name)//'; it has'
      do i = 1, size(self%members)
        message = message//' '//trim(self%members(i)%name)
      end do
      error stop message
    end if
    view = self%members(i)%view
    if (view%memory == linreg_host) then
      view%data = c_loc(self%numbers(self%members(i)%offset + 1))
      view%row_stride = view%cols
      view%col_stride = 1
    else if (.not. is_alive(self%on_device)) then
      error stop 'linreg: this is a copy of a result on the device, and the original was replaced or freed'
    end if
  end function

  !> A copy of a member on the host, with a column for each group.
  function result_table(self, name) result(table)
    class(linreg_result), intent(in), target :: self
    character(*), intent(in) :: name
    real(c_double), allocatable :: table(:, :)
    real(c_double), pointer :: held(:, :)
    type(linreg_view) :: view
    view = self%view(name)
    if (view%memory /= linreg_host) error stop 'linreg: the result is on the device: use its views'
    call c_f_pointer(view%data, held, [view%cols, view%rows])
    table = held
  end function

  function result_values(self, name) result(values)
    class(linreg_result), intent(in) :: self
    character(*), intent(in) :: name
    real(c_double), allocatable :: values(:)
    values = [self%table(name)]
  end function

  real(c_double) function result_value(self, name) result(value)
    class(linreg_result), intent(in) :: self
    character(*), intent(in) :: name
    real(c_double), allocatable :: values(:)
    allocate (values, source=self%values(name))
    if (size(values) /= 1) error stop 'linreg: that member is not one number: use `values`'
    value = values(1)
  end function

  function result_labels(self) result(values)
    class(linreg_result), intent(in) :: self
    integer(c_int64_t), allocatable :: values(:)
    if (.not. allocated(self%group_labels)) error stop 'linreg: the result must come from linreg_fit_groups'
    values = self%group_labels
  end function

  !> Frees the memory now, and not at the end of the result's life.
  subroutine result_free(self)
    class(linreg_result), intent(inout) :: self
    if (allocated(self%members)) deallocate (self%members, self%numbers)
    if (allocated(self%group_labels)) deallocate (self%group_labels)
    if (allocated(self%summary)) deallocate (self%summary)
    if (allocated(self%on_device)) deallocate (self%on_device)
  end subroutine
end module
