!> Writes the library's regression table to a Fortran unit.
module linreg_tables
  use, intrinsic :: iso_fortran_env, only: output_unit
  use linreg_c
  use linreg_errors
  implicit none
  private
  public :: write_table

contains

  !> For a summary of d features and k targets. The library's own names count from 0, so it is always given some.
  integer(c_int) function write_table(summary, d, k, unit, features, targets) result(status)
    type(c_ptr), intent(in) :: summary
    integer, intent(in) :: d, k
    class(*), intent(in), optional :: unit
    character(*), intent(in), optional :: features(:), targets(:)
    character(kind=c_char), allocatable, target :: text(:), feature_letters(:, :), target_letters(:, :)
    type(c_ptr), allocatable, target :: feature_names(:), target_names(:)
    type(c_table_options) :: names
    integer(c_size_t) :: bytes
    names%size = c_sizeof(names)
    call to_c_names(features, 'x', d, feature_letters, feature_names, names%features, names%feature_count)
    call to_c_names(targets, 'y', merge(k, 0, k > 1), target_letters, target_names, names%targets, names%target_count)
    bytes = 0
    status = c_table(summary, names, c_null_ptr, bytes)
    if (status /= linreg_ok) return
    allocate (text(bytes))
    status = c_table(summary, names, c_loc(text), bytes)
    if (status /= linreg_ok) return
    status = write_lines(text(:bytes - 1), merge(int(to_integer(unit, 'unit')), output_unit, present(unit)))
  end function

  !> Each line becomes a record.
  integer(c_int) function write_lines(text, unit) result(status)
    character(kind=c_char), intent(in) :: text(:)
    integer, intent(in) :: unit
    character(200) :: cause
    integer :: start, length, failure
    status = linreg_ok
    start = 1
    do while (start <= size(text) .and. status == linreg_ok)
      length = findloc(text(start:), c_new_line, 1) - 1
      if (length < 0) length = size(text) - start + 1
      write (unit, '(*(a))', iostat=failure, iomsg=cause) text(start:start + length - 1)
      if (failure /= 0) status = refuse('the table cannot be written: '//trim(cause))
      start = start + length + 1
    end do
  end function

  !> The `given` names, or else `defaults` of them that start with `letter`, as a C array of strings.
  subroutine to_c_names(given, letter, defaults, letters, addresses, array, count)
    character(*), intent(in), optional :: given(:)
    character, intent(in) :: letter
    integer, intent(in) :: defaults
    character(kind=c_char), allocatable, target, intent(out) :: letters(:, :)
    type(c_ptr), allocatable, target, intent(out) :: addresses(:)
    type(c_ptr), intent(inout) :: array
    integer(c_int64_t), intent(out) :: count
    character(:), allocatable :: name
    integer(c_int64_t) :: i
    integer :: longest
    count = defaults
    longest = range(count) + 2
    if (present(given)) count = size(given)
    if (present(given)) longest = len(given)
    allocate (letters(longest + 1, count), addresses(count))
    do i = 1, count
      name = letter//trim(decimal([i]))//c_null_char
      if (present(given)) name = trim(given(i))//c_null_char
      letters(:len(name), i) = transfer(name, letters(:, i))
      addresses(i) = c_loc(letters(1, i))
    end do
    if (count > 0) array = c_loc(addresses)
  end subroutine
end module
