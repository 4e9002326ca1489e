!> Statuses and messages, and the scalars of any kind that calls take.
!>
!> One build of the module serves programs compiled with or without `-fdefault-integer-8`, so a scalar such as `stat` is
!> class(*). One of the wrong type is a mistake in the program and not in its data, and stops it.
module linreg_errors
  use linreg_c
  implicit none
  private
  public :: linreg_message, check, refuse, reword, c_string, to_integer, to_real, decimal

contains

  !> It is no function, because gfortran keeps the length of such a function's result where all threads share it.
  subroutine c_string(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(address, letters, [c_strlen(address)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end subroutine

  !> The message of this thread's last failure.
  function linreg_message() result(message)
    character(:), allocatable :: message
    call c_string(c_last_error(), message)
  end function

  integer(c_int) function refuse(message) result(status)
    character(*), intent(in) :: message
    status = c_refuse(message//c_null_char)
  end function

  !> Replaces the message of the last failure.
  subroutine reword(message)
    character(*), intent(in) :: message
    integer(c_int) :: ignored
    ignored = refuse(message)
  end subroutine

  !> Whole numbers with commas between them, for a message. Trim the result, whose length is fixed for the reason above.
  character(400) function decimal(numbers)
    integer(c_int64_t), intent(in) :: numbers(:)
    write (decimal, '(*(i0, :, ", "))') numbers
  end function

  !> Ends a call: it sets `stat`, or without one, stops the program if the call failed.
  subroutine check(status, stat)
    integer(c_int), intent(in) :: status
    class(*), intent(inout), optional :: stat
    character(:), allocatable :: message
    if (present(stat)) then
      select type (stat)
      type is (integer(c_int32_t))
        stat = status
      type is (integer(c_int64_t))
        stat = status
      class default
        error stop 'linreg: `stat` must be an integer of 32 or 64 bits'
      end select
    else if (status /= linreg_ok) then
      call c_string(c_last_error(), message)
      message = 'linreg: '//message
      error stop message
    end if
  end subroutine

  !> An integer of any kind, a logical as 1 or 0, or 0 if it is absent.
  integer(c_int64_t) function to_integer(scalar, name) result(value)
    class(*), intent(in), optional :: scalar
    character(*), intent(in) :: name
    value = 0
    if (.not. present(scalar)) return
    select type (scalar)
    type is (integer(c_int8_t))
      value = scalar
    type is (integer(c_int16_t))
      value = scalar
    type is (integer(c_int32_t))
      value = scalar
    type is (integer(c_int64_t))
      value = scalar
    type is (logical(c_bool))
      value = merge(1, 0, scalar)
    type is (logical(c_int32_t))
      value = merge(1, 0, scalar)
    type is (logical(c_int64_t))
      value = merge(1, 0, scalar)
    class default
      error stop 'linreg: `'//name//'` has the wrong type'
    end select
  end function

  !> A real of either precision, or what `to_integer` takes.
  real(c_double) function to_real(scalar, name) result(value)
    class(*), intent(in), optional :: scalar
    character(*), intent(in) :: name
    value = 0
    if (.not. present(scalar)) return
    select type (scalar)
    type is (real(c_float))
      value = scalar
    type is (real(c_double))
      value = scalar
    class default
      value = real(to_integer(scalar, name), c_double)
    end select
  end function
end module
