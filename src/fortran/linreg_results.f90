!> Results as Fortran values.
!>
!> A result keeps its members in allocatable components, and no handle. So the compiler copies and frees it wherever
!> it would any such type, which includes the places that bypass defined assignment and final procedures.
!> Only the fits of groups on a GPU cannot be held so: they are leased, and a copy shares them while they last.
module linreg_results
  use linreg_c
  use linreg_errors
  use linreg_arguments
  use linreg_leases
  use linreg_members
  use linreg_tables
  implicit none
  private
  public :: keep, open_summary, model_in, linreg_covariance, linreg_explain

  !> A member as C gives it. On the host it is row-major, and starts after `offset` of the result's numbers.
  type :: named_member
    character(64) :: name
    type(linreg_view) :: view
    integer(c_int64_t) :: offset
  end type

  !> A call that succeeds replaces what a result held. linreg_members lists the typed members. The getters take the
  !> names of the C API, and give what C does: doubles, with indices from 0.
  type, public, extends(members) :: linreg_result
    private
    type(named_member), allocatable :: named(:)
    real(c_double), allocatable :: numbers(:)
    integer(c_int64_t) :: label_shift = 0
    logical :: is_model = .false.
    integer(c_int8_t), allocatable :: summary(:)
    type(lease), allocatable :: on_device
  contains
    procedure :: view => result_view, values => result_values, value => result_value, table => result_table
    procedure :: labels => result_labels, covariance => result_covariance, print => result_print, free => result_free
    procedure :: test => result_test
  end type

  !> The bits of a quiet NaN. Using ieee_arithmetic would make gfortran save the floating-point state in every caller.
  integer(c_int64_t), parameter :: nan_bits = int(z'7FF8000000000000', c_int64_t)

contains

  !> Ends a call that made the handle `fresh`: if it succeeded, `result` takes the contents, and the handle goes.
  subroutine keep(given, fresh, result, stat, by_offsets, has_windows)
    type(arguments), intent(in) :: given
    type(c_ptr), intent(in) :: fresh
    type(linreg_result), intent(inout), target :: result
    class(*), intent(inout), optional :: stat
    logical, intent(in), optional :: by_offsets, has_windows
    type(linreg_labels) :: labels
    integer(c_int64_t), pointer :: held(:)
    call explain_failure(given)
    call check(given%status, stat)
    if (given%status /= linreg_ok) return
    call result%free()
    call copy_named(fresh, result)
    if (present(by_offsets)) then
      call check(c_get_labels(fresh, labels))
      call c_f_pointer(labels%data, held, [labels%count])
      result%label_shift = merge(1, 0, by_offsets)
      allocate (result%groups)
      result%groups%labels = held + result%label_shift
    end if
    if (present(has_windows)) allocate (result%windows)
    if (given%options%absorb_count > 0) call check(set_effects(result%members, fresh, given%options%absorb_count))
    if (place_of(result, 'uncertainty.basis') > 0) call check(save_bytes(c_summary_save, fresh, result%summary))
    if (all(result%named%view%memory == linreg_host)) then
      call c_result_free(fresh)
      call set_typed(result)
    else
      call start_lease(result%on_device, fresh, c_funloc(c_result_free))
    end if
  end subroutine

  subroutine copy_named(handle, result)
    type(c_ptr), intent(in) :: handle
    type(linreg_result), intent(inout) :: result
    real(c_double), pointer, contiguous :: flat(:)
    character(:), allocatable :: name
    type(linreg_view) :: view
    integer(c_int64_t) :: count, i, row, col, total
    count = 0
    do while (c_associated(c_member_name(handle, count)))
      count = count + 1
    end do
    allocate (result%named(count))
    total = 0
    do i = 1, count
      call c_string(c_member_name(handle, i - 1), name)
      call check(c_get(handle, c_member_name(handle, i - 1), view))
      result%named(i) = named_member(name, view, total)
      if (view%memory == linreg_host) total = total + view%rows * view%cols
    end do
    ! The spare element gives even a last member that is empty an address.
    allocate (result%numbers(total + 1))
    result%numbers(total + 1) = 0
    do i = 1, count
      view = result%named(i)%view
      if (view%memory /= linreg_host .or. view%rows * view%cols == 0) cycle
      call c_f_pointer(view%data, flat, [(view%rows - 1) * view%row_stride + (view%cols - 1) * view%col_stride + 1])
      do row = 0, view%rows - 1
        do col = 0, view%cols - 1
          result%numbers(result%named(i)%offset + row * view%cols + col + 1) = &
            flat(row * view%row_stride + col * view%col_stride + 1)
        end do
      end do
    end do
  end subroutine

  subroutine set_typed(result)
    type(linreg_result), intent(inout), target :: result
    real(c_double), pointer, contiguous :: values(:)
    integer(c_int64_t) :: groups
    integer :: d, k, p, i
    groups = 1
    groups = max(groups, size(numbers_of('statuses'), kind=c_int64_t))
    k = int(size(numbers_of('intercepts'), kind=c_int64_t) / groups)
    d = int(size(numbers_of('coefficients'), kind=c_int64_t) / (groups * k))
    p = size(numbers_of('penalties'))
    do i = 1, size(result%named)
      values => numbers_at(i)
      if (allocated(result%groups)) then
        call set_group_member(result%groups, result%named(i)%name, values, d, k, int(groups))
      else if (allocated(result%windows)) then
        call set_group_member(result%windows, result%named(i)%name, values, d, k, int(groups))
      else
        call set_member(result%members, result%named(i)%name, values, d, k, p)
      end if
    end do
    if (place_of(result, 'dependencies.sizes') > 0) then
      call set_dependencies(result%members, numbers_of('dependencies.columns'), numbers_of('dependencies.sizes'), &
                            numbers_of('dependencies.exact'))
    end if
    result%is_model = allocated(result%coefficients) .and. .not. allocated(result%mean_squared_errors)
  contains
    function numbers_at(place) result(numbers)
      integer, intent(in) :: place
      real(c_double), pointer, contiguous :: numbers(:)
      numbers => result%numbers(1:0)
      if (place == 0) return
      associate (member => result%named(place))
        numbers => result%numbers(member%offset + 1:member%offset + member%view%rows * member%view%cols)
      end associate
    end function
    function numbers_of(name) result(numbers)
      character(*), intent(in) :: name
      real(c_double), pointer, contiguous :: numbers(:)
      numbers => numbers_at(place_of(result, name))
    end function
  end subroutine

  !> A handle on the summary that `result` holds, which the caller frees.
  integer(c_int) function open_summary(result, handle) result(status)
    type(linreg_result), intent(in), target :: result
    type(c_ptr), intent(out) :: handle
    handle = c_null_ptr
    if (allocated(result%summary)) then
      status = c_summary_load(c_loc(result%summary), size(result%summary, kind=c_size_t), handle)
    else
      status = refuse('the result must come from a summary')
    end if
  end function

  !> The model in the typed members, so a program may change it there.
  subroutine model_in(given, result, model)
    type(arguments), intent(inout) :: given
    type(linreg_result), intent(in), target :: result
    type(linreg_model), intent(out) :: model
    if (result%is_model .and. allocated(result%coefficients) .and. allocated(result%intercepts)) then
      model = model_of(result%coefficients, result%intercepts)
    else if (given%status == linreg_ok) then
      given%status = refuse('the result holds no model: it is empty, a gradient, or the fits of groups')
    end if
  end subroutine

  !> The index of a member, or 0 if there is none of that name.
  integer function place_of(result, name) result(place)
    type(linreg_result), intent(in) :: result
    character(*), intent(in) :: name
    do place = size(result%named), 1, -1
      if (result%named(place)%name(1:1) /= name(1:min(1, len(name)))) cycle  ! It spares a call for most.
      if (result%named(place)%name == name) return
    end do
  end function

  !> After a failure, the view is empty.
  integer(c_int) function find_view(self, name, view, on_host) result(status)
    type(linreg_result), intent(in), target :: self
    character(*), intent(in) :: name
    type(linreg_view), intent(out) :: view
    logical, intent(in) :: on_host
    character(:), allocatable :: message
    integer :: i
    status = linreg_ok
    if (.not. allocated(self%named)) then
      status = refuse('the result is empty: no call has filled it, or it was freed')
      return
    end if
    i = place_of(self, name)
    if (i == 0) then
      message = 'the result has no '//trim(name)//'; it has'
      do i = 1, size(self%named)
        message = message//' '//trim(self%named(i)%name)
      end do
      status = refuse(message)
    else if (self%named(i)%view%memory == linreg_host) then
      view = self%named(i)%view
      view%data = c_loc(self%numbers(self%named(i)%offset + 1))
      view%row_stride = view%cols
      view%col_stride = 1
    else if (on_host) then
      status = refuse('the result is on the device: use its views')
    else if (.not. c_associated(shared_handle(self%on_device))) then
      status = refuse('this is a copy of a result on the device, and the original was replaced or freed')
    else
      view = self%named(i)%view
    end if
  end function

  !> A member by its name, where it lies. The view is valid until the result is changed or freed.
  type(linreg_view) function result_view(self, name, stat) result(view)
    class(linreg_result), intent(in), target :: self
    character(*), intent(in) :: name
    class(*), intent(inout), optional :: stat
    call check(find_view(self, name, view, on_host=.false.), stat)
  end function

  !> A copy of a member on the host, with a column for each group. After a failure it is empty, as are the lists below.
  function result_table(self, name, stat) result(table)
    class(linreg_result), intent(in), target :: self
    character(*), intent(in) :: name
    class(*), intent(inout), optional :: stat
    real(c_double), allocatable :: table(:, :)
    real(c_double), pointer :: held(:, :)
    type(linreg_view) :: view
    call check(find_view(self, name, view, on_host=.true.), stat)
    allocate (table(view%cols, view%rows))
    if (size(table, kind=c_int64_t) == 0) return
    call c_f_pointer(view%data, held, [view%cols, view%rows])
    table = held
  end function

  function result_values(self, name, stat) result(values)
    class(linreg_result), intent(in) :: self
    character(*), intent(in) :: name
    class(*), intent(inout), optional :: stat
    real(c_double), allocatable :: values(:)
    values = [self%table(name, stat)]
  end function

  !> After a failure it is NaN.
  real(c_double) function result_value(self, name, stat) result(value)
    class(linreg_result), intent(in), target :: self
    character(*), intent(in) :: name
    class(*), intent(inout), optional :: stat
    real(c_double), pointer :: held
    type(linreg_view) :: view
    integer(c_int) :: status
    value = transfer(nan_bits, value)
    status = find_view(self, name, view, on_host=.true.)
    if (status == linreg_ok .and. view%rows * view%cols /= 1) &
      status = refuse(trim(name)//' is not one number: use `values`')
    call check(status, stat)
    if (status /= linreg_ok) return
    call c_f_pointer(view%data, held)
    value = held
  end function

  !> As in C, so with offsets they count from 0.
  function result_labels(self, stat) result(values)
    class(linreg_result), intent(in) :: self
    class(*), intent(inout), optional :: stat
    integer(c_int64_t), allocatable :: values(:)
    if (allocated(self%groups)) then
      values = self%groups%labels - self%label_shift
      call check(linreg_ok, stat)
    else
      allocate (values(0))
      call check(refuse('the result must come from linreg_fit_groups'), stat)
    end if
  end function

  !> The covariance of one target's estimates, with the intercept last. `target` counts from 1, and is 1 by default.
  function result_covariance(self, target, stat) result(matrix)
    class(linreg_result), intent(in) :: self
    class(*), intent(in), optional :: target
    class(*), intent(inout), optional :: stat
    real(c_double), allocatable :: matrix(:, :)
    integer(c_int64_t) :: which, terms
    integer(c_int) :: status
    which = 1
    if (present(target)) which = to_integer(target, 'target')
    terms = 0
    if (allocated(self%summary)) terms = size(self%values('variance_inflation')) + 1
    allocate (matrix(terms, terms))
    call linreg_covariance(self, which - 1, matrix, status)
    if (terms > 0) then
      if (which < 1 .or. which > size(self%values('intercepts'))) &
        status = refuse('there is no target '//trim(decimal([which]))//', counting from 1')
    end if
    if (status /= linreg_ok) matrix = matrix(:0, :0)
    call check(status, stat)
  end function

  !> As in C, so `target` counts from 0.
  subroutine linreg_covariance(summary, target, out, stat)
    type(linreg_result), intent(in) :: summary
    class(*), intent(in) :: target
    real(c_double), intent(inout) :: out(:, :)
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: handle
    integer(c_int) :: status
    status = open_summary(summary, handle)
    if (status == linreg_ok) status = c_covariance(handle, to_integer(target, 'target'), out, size(out, kind=c_int64_t))
    call c_result_free(handle)
    call check(status, stat)
  end subroutine

  !> Tests that matmul(matrix, c) equals `values`, or zero. c has the coefficients of `target`, which counts from 1, and
  !> then its intercept if the matrix has a column for that. After a failure, all members are -1.
  type(linreg_test_result) function result_test(self, matrix, values, target, stat) result(test)
    class(linreg_result), intent(in) :: self
    real(c_double), intent(in), target, contiguous :: matrix(:, :)
    real(c_double), intent(in), optional :: values(:)
    class(*), intent(in), optional :: target
    class(*), intent(inout), optional :: stat
    type(linreg_view) :: view
    type(c_ptr) :: handle
    integer(c_int64_t) :: which
    integer(c_int) :: status
    test = linreg_test_result()
    which = 1
    if (present(target)) which = to_integer(target, 'target')
    view = linreg_view(rows=size(matrix, 1), cols=size(matrix, 2), row_stride=1, col_stride=size(matrix, 1))
    if (size(matrix) > 0) view%data = c_loc(matrix)
    status = open_summary(self, handle)
    if (status == linreg_ok) then
      if (which < 1 .or. which > size(self%values('intercepts'))) &
        status = refuse('there is no target '//trim(decimal([which]))//', counting from 1')
    end if
    if (status == linreg_ok .and. present(values)) then
      if (size(values) /= view%rows) status = refuse('`values` must have one for each row of the matrix')
      if (status == linreg_ok) status = c_joint_test(handle, view, values, which - 1, test)
    else if (status == linreg_ok) then
      status = c_joint_test(handle, view, target=which - 1, test=test)
    end if
    call c_result_free(handle)
    call check(status, stat)
  end function

  !> Why statistics are NaN, from a result's `reasons`: a line for each.
  function linreg_explain(reasons) result(text)
    class(*), intent(in) :: reasons
    character(:), allocatable :: text
    character(linreg_longest_explanation, kind=c_char) :: lines
    call check(c_explain(int(max(0.0_c_double, to_real(reasons, 'reasons')), c_int64_t), lines, len(lines, c_size_t)))
    text = lines(:index(lines, c_null_char) - 1)
  end function

  !> Writes the regression table of a summary to `unit`, or to standard output. Without names, they are x1, x2, ...
  subroutine result_print(self, unit, features, targets, stat)
    class(linreg_result), intent(in) :: self
    class(*), intent(in), optional :: unit
    character(*), intent(in), optional :: features(:), targets(:)
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: handle
    integer(c_int) :: status
    status = open_summary(self, handle)
    if (status == linreg_ok) status = write_table(handle, size(self%values('variance_inflation')), &
                                                  size(self%values('intercepts')), unit, features, targets)
    call c_result_free(handle)
    call check(status, stat)
  end subroutine

  !> Frees the memory now, and not at the end of the result's life.
  subroutine result_free(self)
    class(linreg_result), intent(inout) :: self
    call clear_members(self%members)
    self%is_model = .false.
    if (allocated(self%named)) deallocate (self%named, self%numbers)
    if (allocated(self%summary)) deallocate (self%summary)
    if (allocated(self%on_device)) deallocate (self%on_device)
  end subroutine
end module
