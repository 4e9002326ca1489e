!> The variables that the manual's Fortran fragments take for granted. Each fragment gets a BLOCK of its own, and fails by
!> stopping the program or by setting `ierr`.
program fragments
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use mpi_f08
  use linreg
  implicit none
  interface
    type(c_ptr) function upload(from, bytes) bind(c)
      import
      type(c_ptr), value :: from
      integer(c_size_t), value :: bytes
    end function
  end interface
  integer, parameter :: n = 60, d = 3, nx = 6, ny = 5, nz = 4, unit = error_unit
  character(*), parameter :: names(d) = ['strain', 'swirl ', 'shear ']
  real(c_double), target :: x(n, d), y(n), phi(0:nx + 1, 0:ny + 1, 0:nz + 1, d), tau(0:nx + 1, 0:ny + 1, 0:nz + 1)
  integer, target :: regions(0:nx + 1, 0:ny + 1, 0:nz + 1)
  type(linreg_options) :: options
  type(linreg_result) :: fit, fits
  integer :: i, ierr

  call MPI_Init()
  x = reshape([(sin(1d0 * i * i), i=1, size(x))], shape(x))
  y = 3 * x(:, 1) - 2 * x(:, 2) + [(cos(1d0 * i * i), i=1, n)]
  phi = reshape([(sin(1d0 * i * i), i=1, size(phi))], shape(phi))
  tau = 3 * phi(:, :, :, 1) - 2 * phi(:, :, :, 2)
  regions = reshape([(mod(i, 4), i=1, size(regions))], shape(regions))
  call run_on_host()
  call upload_and_run()
  call MPI_Finalize()

contains

  subroutine begin(place)
    character(*), intent(in) :: place
    write (error_unit, '(a)') place
    ierr = 0
    options = linreg_options()
    call linreg_summarize(x, y, fit)
  end subroutine

  subroutine run_on_host()
    real(c_double) :: new_x(n, d), out(n), model(0:nx + 1, 0:ny + 1, 0:nz + 1), slopes(d), v(d + 1, d + 1), c(1, d), e(1)
    real(c_double), target :: values(n)
    integer, target :: offsets(n + 1), indices(n)
    integer :: ids(n, 2), new_ids(n, 2)
    logical :: fluid(nx, ny, nz)
    type(linreg_accumulator) :: rows
    new_x = x
    c = 1
    e = 1
    values = x(:, 1)
    offsets = [(i, i=1, n + 1)]
    indices = [(mod(i, d) + 1, i=1, n)]
    ids = reshape([(mod(i, 5), i=1, n), (mod(i, 4), i=1, n)], shape(ids))
    new_ids = ids
    fluid = regions(1:nx, 1:ny, 1:nz) > 0
    call rows%create(d)
    include 'host.inc'
  end subroutine

  subroutine upload_and_run()
    real(c_double), pointer, contiguous :: phi_there(:), tau_there(:)
    integer, pointer, contiguous :: ids_there(:)
    call c_f_pointer(upload(c_loc(phi), c_sizeof(phi)), phi_there, [size(phi)])
    call c_f_pointer(upload(c_loc(tau), c_sizeof(tau)), tau_there, [size(tau)])
    call c_f_pointer(upload(c_loc(regions), c_sizeof(regions)), ids_there, [size(regions)])
    call run_on_device(phi_there, tau_there, ids_there)
  end subroutine

  !> With no offloading, the directives pass on the addresses that they are given, which here are the emulated GPU's.
  subroutine run_on_device(phi, tau, ids)
    real(c_double), target :: phi(0:nx + 1, 0:ny + 1, 0:nz + 1, d), tau(0:nx + 1, 0:ny + 1, 0:nz + 1)
    integer, target :: ids(0:nx + 1, 0:ny + 1, 0:nz + 1)
    include 'device.inc'
  end subroutine
end program
