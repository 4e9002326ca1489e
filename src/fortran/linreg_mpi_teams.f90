!> Teams over MPI communicators. It is a file of its own so that only a program that calls it must link linreg::mpi.
module linreg_mpi_teams
  use linreg_c
  use linreg_errors
  use linreg_arrays
  use linreg_handles
  implicit none
  private
  public :: linreg_create_team, linreg_mpi_team

  !> As in C: it returns a status, and the program frees the team with `c_team_free`.
  interface linreg_mpi_team
    module procedure team_as_handle, team_as_borrowed
  end interface

  interface
    integer(c_int) function c_mpi_team(communicator, team) bind(c, name='linreg_fortran_mpi_team')
      import
      integer(c_int), value :: communicator
      type(c_ptr), intent(inout) :: team
    end function
  end interface

contains

  !> Collective. `communicator` is a type(MPI_Comm), or the integer of the older bindings.
  subroutine linreg_create_team(team, communicator, stat)
    type(linreg_team), intent(inout) :: team
    type(*), intent(in), target :: communicator(..)
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: handle
    integer(c_int) :: status
    status = team_as_handle(communicator, handle)
    if (status == linreg_ok) call own_team(team, handle)
    call check(status, stat)
  end subroutine

  integer(c_int) function team_as_handle(communicator, team) result(status)
    type(*), intent(in), target :: communicator(..)
    type(c_ptr), intent(inout) :: team
    type(layout) :: found
    integer(c_int32_t), pointer :: short
    integer(c_int64_t), pointer :: long
    ! An MPI_Comm holds its integer and nothing else, so it can be read without the module mpi_f08.
    found = layout_of(communicator)
    if (found%rank /= 0 .or. all(found%type /= [integer_type, unknown_type]) .or. &
        all(found%element_size /= [4, 8])) then
      status = refuse('the communicator must be a type(MPI_Comm) or an integer')
    else if (found%element_size == 4) then
      call c_f_pointer(found%data, short)
      status = c_mpi_team(short, team)
    else
      call c_f_pointer(found%data, long)
      status = c_mpi_team(int(long, c_int), team)
    end if
  end function

  integer(c_int) function team_as_borrowed(communicator, team) result(status)
    type(*), intent(in), target :: communicator(..)
    type(linreg_team), intent(inout) :: team
    type(c_ptr) :: handle
    status = team_as_handle(communicator, handle)
    if (status == linreg_ok) team = handle
  end function
end module
