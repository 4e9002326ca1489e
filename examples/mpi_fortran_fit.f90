!> Each rank holds its own rows, and all get the same fit.
program mpi_fortran_fit
  use mpi_f08
  use linreg
  implicit none
  real(c_double), allocatable :: x(:), y(:)
  type(linreg_options) :: options
  type(linreg_result) :: fit
  integer :: rank, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (linreg_mpi_team(MPI_COMM_WORLD%MPI_VAL, options%team) /= linreg_ok) error stop 'no team'
  x = [(1d0 * rank, i=1, rank)]
  y = 2 * x + 1
  call linreg_fit(x, y, fit, options)
  if (abs(fit%value('coefficients') - 2) > 1d-14) error stop 'wrong slope'
  call fit%free()
  call c_team_free(options%team)
  call MPI_Finalize()
end program
