!> On three ranks. A failure that did not reach all of them would hang it.
program fortran_mpi_test
  use mpi_f08
  use linreg
  use linreg_leases, only: lease_count
  use fortran_checks
  implicit none
  integer, parameter :: n = 24
  real(c_double) :: all_x(3 * n, 2), all_y(3 * n), x(n, 2), y(n)
  type(linreg_result) :: got, wanted
  integer :: rank, stat

  block
    type(linreg_team) :: team
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    all_x = reshape(noise(size(all_x), 0), shape(all_x))
    all_y = noise(size(all_y), 333)
    x = all_x(rank * n + 1:rank * n + n, :)
    y = all_y(rank * n + 1:rank * n + n)
    call linreg_summarize(all_x, all_y, wanted)
    call linreg_create_team(team, MPI_COMM_WORLD)
    call collective_calls_take_a_team(linreg_options(team=team))
    call one_failure_reaches_all(linreg_options(team=team))
    call teams_free_themselves()
    call c_handles_still_work()
    call MPI_Finalize()
    call linreg_fit(x, y, got, linreg_options(team=team), stat=stat)
    call expect(stat /= linreg_ok, 'a team after MPI_Finalize')
    call expect_message('MPI_Finalize')
  end block
  call expect(lease_count() == 0, 'a team that outlived MPI')

contains

  subroutine collective_calls_take_a_team(options)
    type(linreg_options), intent(in) :: options
    real(c_double) :: padded(6, 5, 4, 3)
    type(linreg_accumulator) :: rows
    type(linreg_factorization) :: factor
    padded = huge(1d0)
    padded(2:5, 2:4, 2:3, :) = reshape([x, y], [4, 3, 2, 3])
    call linreg_fit(padded(2:5, 2:4, 2:3, :2), padded(2:5, 2:4, 2:3, 3), got, options, feature_dim=4)
    call expect_same_model(got, wanted, 'interiors')
    call factor%create(x, options)
    call factor%solve(y(rank / 2 + 1:), got, stat)
    call expect_refusal(stat, 'y has 23')
    call factor%solve(y, got)
    call expect_same_model(got, wanted, 'a kept factor')
    call rows%create(2)
    call rows%add(x, y)
    call rows%solve(got, options)
    call expect_same_model(got, wanted, 'an accumulator')
    call rows%summarize(got, options)
    call expect_close([got%std_errors%coefficients], [wanted%std_errors%coefficients], 'its summary')
    call rows%merge_across(options%team)
    call expect(rows%rows() == 3 * n, 'merge_across')
  end subroutine

  subroutine one_failure_reaches_all(options)
    type(linreg_options), intent(in) :: options
    type(linreg_accumulator) :: rows
    call linreg_fit(x, y, got, options, stat=stat, feature_dim=merge(9, 2, rank == 1))
    call expect_refusal(stat, 'feature_dim cannot be 9')
    call linreg_summarize(x, y, got, options, stat=stat, clusters=spread(1, 1, n - rank / 2))
    call expect_refusal(stat, 'clusters has 23')
    if (rank /= 0) call rows%create(2)
    call rows%solve(got, options, stat)
    call expect_refusal(stat, 'does not exist yet')
    call rows%merge_across(options%team, stat)
    call expect_refusal(stat, 'does not exist yet')
    call rows%add(x, y, stat=stat)
    call options%team%agree(stat)
    call expect_refusal(stat, 'does not exist yet')
    stat = merge(-5, 0, rank == 2)
    call options%team%agree(stat, 'the restart file is missing')
    call expect_refusal(stat, 'the restart file is missing')
    stat = 0
    call options%team%agree(stat, 'nothing failed')
    call expect(stat == linreg_ok, 'agreement on success')
    call linreg_fit(x, y, got, options)
    call expect_same_model(got, wanted, 'the team after failures')
  end subroutine

  subroutine teams_free_themselves()
    type(linreg_options) :: options, copy
    call linreg_create_team(options%team, MPI_COMM_WORLD%MPI_VAL)
    copy = options
    call linreg_create_team(options%team, int(MPI_COMM_WORLD%MPI_VAL, c_int64_t))
    call expect(lease_count() == 2, 'a team replaces the one before')
    call linreg_fit(x, y, got, copy, stat=stat)
    call expect_refusal(stat, 'a copy of a team')
    call linreg_create_team(copy%team, MPI_COMM_NULL, stat)
    call expect_refusal(stat, 'intracommunicator')
  end subroutine

  subroutine c_handles_still_work()
    type(linreg_options) :: options
    type(c_ptr) :: handle
    call expect(linreg_mpi_team(MPI_COMM_WORLD%MPI_VAL, handle) == linreg_ok, 'a C handle')
    call linreg_fit(x, y, got, linreg_options(team=handle))
    call expect_same_model(got, wanted, 'a C handle')
    call c_team_free(handle)
    call expect(linreg_mpi_team(MPI_COMM_WORLD%MPI_VAL, options%team) == linreg_ok, 'a C handle in the options')
    options = linreg_options(team=options%team)
    call linreg_fit(x, y, got, options)
    call expect_same_model(got, wanted, 'a C handle in the options')
    call c_team_free(options%team)
  end subroutine
end program
