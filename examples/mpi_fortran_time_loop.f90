!> A closure model, fitted at each step of a simulation. Each rank has a block of the grid with a layer of ghost cells,
!> and the fit goes over the fluid cells of all. At two steps one rank fails, and all ranks go on together.
program mpi_fortran_time_loop
  use, intrinsic :: ieee_arithmetic
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08
  use linreg
  implicit none
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call simulate()
  call MPI_Finalize()

contains

  !> The team, the device and the results free themselves at its end.
  subroutine simulate()
    integer, parameter :: nx = 16, ny = 12, nz = 8, nf = 3, steps = 6
    real(real64), parameter :: truth(nf) = [0.17d0, -0.4d0, 1.5d0]
    real(real64), allocatable :: phi(:, :, :, :), stress(:, :, :), modelled(:, :, :)
    logical :: fluid(nx, ny, nz)
    type(linreg_options) :: options
    type(linreg_result) :: closure, average
    type(linreg_accumulator) :: history
    integer :: step, stat, skipped

    call linreg_create_team(options%team, MPI_COMM_WORLD)
    ! Opening a device can fail on one rank alone, so the ranks agree on the outcome before they go on.
    options%device = linreg_cpu(1, stat)
    call options%team%agree(stat)
    if (stat /= linreg_ok) error stop 'some rank has no device'

    ! Ghost cells and solid cells may hold anything.
    allocate (phi(0:nx + 1, 0:ny + 1, 0:nz + 1, nf), source=ieee_value(1d0, ieee_quiet_nan))
    allocate (stress(0:nx + 1, 0:ny + 1, 0:nz + 1), modelled(0:nx + 1, 0:ny + 1, 0:nz + 1), source=phi(0, 0, 0, 1))
    fluid = .true.
    fluid(3:5, 3:5, :) = .false.
    call history%create(nf)
    skipped = 0

    do step = 1, steps
      associate (u => phi(1:nx, 1:ny, 1:nz, :), tau => stress(1:nx, 1:ny, 1:nz), model => modelled(1:nx, 1:ny, 1:nz))
        call advance(u, tau, truth, step)
        where (.not. fluid) tau = ieee_value(1d0, ieee_quiet_nan)
        if (step == 2 .and. rank == 1) tau(9, 9, 4) = ieee_value(1d0, ieee_positive_inf)

        ! A collective call gives every rank the same `stat`, so all take the same branch. The last closure stays.
        call linreg_fit(u, tau, closure, options, mask=fluid, feature_dim=4, stat=stat)
        if (has_failed(stat, step, skipped)) cycle

        ! These calls are each rank's own. One that left the loop alone would hang the others in the next fit.
        if (step == 4 .and. rank == 0) u(1, 1, 1, 2) = ieee_value(1d0, ieee_quiet_nan)
        call linreg_predict(u, closure, model, feature_dim=4, stat=stat)
        call options%team%agree(stat)
        if (has_failed(stat, step, skipped)) cycle
        call history%decay(0.8)
        call history%add(u, tau, mask=fluid, feature_dim=4, stat=stat)
        call options%team%agree(stat)
        if (has_failed(stat, step, skipped)) cycle

        if (maxval(abs(pack(model, fluid) - pack(tau, fluid))) > 0.02d0) error stop 'wrong stress'
      end associate
    end do

    call history%summarize(average, options)
    if (rank == 0) call average%print(features=[character(8) :: 'strain', 'rotation', 'shear'], targets=['stress'])
    if (any(abs(average%coefficients(:, 1) - truth) > 1d-3)) error stop 'wrong closure'
    if (skipped /= 2) error stop 'a failure did not reach this rank'
  end subroutine

  logical function has_failed(stat, step, skipped)
    integer, intent(in) :: stat, step
    integer, intent(inout) :: skipped
    has_failed = stat /= linreg_ok
    if (has_failed) skipped = skipped + 1
    if (has_failed .and. rank == 0) print '(a, i0, 2a)', 'step ', step, ' is skipped: ', linreg_message()
  end function

  !> It stands in for the solver.
  subroutine advance(u, tau, truth, step)
    real(real64), intent(out) :: u(:, :, :, :), tau(:, :, :)
    real(real64), intent(in) :: truth(:)
    integer, intent(in) :: step
    integer :: i, j, k, f
    do concurrent(i=1:size(u, 1), j=1:size(u, 2), k=1:size(u, 3))
      u(i, j, k, :) = [(sin(0.3d0 * f * i + 0.7d0 * j / f + k * f + step + rank), f=1, size(u, 4))]
      tau(i, j, k) = dot_product(u(i, j, k, :), truth) + 0.01d0 * sin(1d0 * (i * j * k + step)**2)
    end do
  end subroutine
end program
