!> Devices and teams, which free themselves. Either may also stand for a C handle, which it then only borrows.
module linreg_handles
  use linreg_c
  use linreg_errors
  use linreg_leases
  implicit none
  private
  public :: linreg_cpu, linreg_cuda, c_device_free, c_team_free, assignment(=), open_device, open_team, own_team

  integer, parameter :: cpu = 1, numbered_gpu = 2, current_gpu = 3, gpu_with_allocator = 4

  !> Copies share the device. One that outlives the original opens the same device again, and then owns it.
  type, public :: linreg_device_handle
    private
    type(c_ptr) :: borrowed = c_null_ptr
    integer :: kind = cpu
    integer(c_int) :: number = 0  !< Of threads, or of the GPU.
    type(c_ptr) :: stream = c_null_ptr
    integer(c_size_t) :: memory_limit = 0
    type(linreg_allocator) :: allocator = linreg_allocator()
    type(lease), allocatable :: held
  contains
    procedure :: free => device_free
  end type

  !> Copies share the team while the original lasts. A team cannot be opened again: its communicator may be gone.
  type, public :: linreg_team
    private
    type(c_ptr) :: borrowed = c_null_ptr
    type(lease), allocatable :: held
  contains
    procedure :: agree => team_agree, free => team_free
  end type

  !> A stream is a c_ptr, or an integer as in CUDA Fortran.
  interface linreg_cuda
    module procedure cuda_device, on_integer_stream
  end interface

  !> From a C handle. There is none to one, because gfortran 12 would choose that for any `address = c_loc(x)`.
  interface assignment(=)
    module procedure borrow_device, borrow_team
  end interface

  !> Each frees a C handle too.
  interface c_device_free
    procedure c_free_device, free_device_and_handle
  end interface
  interface c_team_free
    procedure c_free_team, free_team_and_handle
  end interface

contains

  !> At most so many OpenMP threads. None, or 0, means OpenMP's own default.
  type(linreg_device_handle) function linreg_cpu(threads, stat) result(device)
    class(*), intent(in), optional :: threads
    class(*), intent(inout), optional :: stat
    device%number = to_c_int(to_integer(threads, 'threads'))
    call start_device(device, stat)
  end function

  !> Without `index`, each call takes the GPU that holds its data, or else the thread's current one.
  type(linreg_device_handle) function cuda_device(index, stream, memory_limit, stat, allocator) result(device)
    class(*), intent(in), optional :: index, memory_limit
    type(c_ptr), intent(in), optional :: stream
    class(*), intent(inout), optional :: stat
    type(linreg_allocator), intent(in), optional :: allocator
    device%kind = merge(numbered_gpu, current_gpu, present(index))
    device%number = to_c_int(to_integer(index, 'index'))
    if (present(stream)) device%stream = stream
    device%memory_limit = to_integer(memory_limit, 'memory_limit')
    if (present(allocator)) then
      device%kind = gpu_with_allocator
      device%allocator = allocator
      device%allocator%size = c_sizeof(allocator)
    end if
    if (present(index) .or. .not. (present(stream) .or. present(memory_limit) .or. present(allocator))) then
      call start_device(device, stat)
    else
      call check(refuse('a stream, a memory limit or an allocator needs the index of its GPU'), stat)
    end if
  end function

  type(linreg_device_handle) function on_integer_stream(index, stream, memory_limit, stat, allocator) result(device)
    class(*), intent(in) :: index
    integer(c_intptr_t), intent(in) :: stream
    class(*), intent(in), optional :: memory_limit
    class(*), intent(inout), optional :: stat
    type(linreg_allocator), intent(in), optional :: allocator
    device = cuda_device(index, transfer(stream, c_null_ptr), memory_limit, stat, allocator)
  end function

  !> What does not fit becomes a value that the library refuses.
  integer(c_int) function to_c_int(value)
    integer(c_int64_t), intent(in) :: value
    to_c_int = int(merge(value, -1_c_int64_t, abs(value) <= huge(to_c_int)), c_int)
  end function

  !> After a failure, `device` is the default one.
  subroutine start_device(device, stat)
    type(linreg_device_handle), intent(inout) :: device
    class(*), intent(inout), optional :: stat
    type(c_ptr) :: handle
    integer(c_int) :: status
    status = make_device(device, handle)
    if (status == linreg_ok) call start_lease(device%held, handle, c_funloc(c_free_device))
    call check(status, stat)
  end subroutine

  integer(c_int) function make_device(device, handle) result(status)
    type(linreg_device_handle), intent(in) :: device
    type(c_ptr), intent(out) :: handle
    handle = c_null_ptr
    select case (device%kind)
    case (numbered_gpu)
      status = c_device_cuda(device%number, device%stream, device%memory_limit, handle)
    case (gpu_with_allocator)
      status = c_device_cuda_with_allocator(device%number, device%stream, device%memory_limit, device%allocator, handle)
    case (current_gpu)
      status = c_device_current_cuda(handle)
    case default
      status = c_device_cpu(device%number, handle)
    end select
  end function

  !> The handle for a call, which is null for the default device.
  integer(c_int) function open_device(device, handle) result(status)
    type(linreg_device_handle), intent(in) :: device
    type(c_ptr), intent(out) :: handle
    status = linreg_ok
    handle = device%borrowed
    if (.not. allocated(device%held)) return
    handle = shared_handle(device%held)
    if (c_associated(handle)) return
    status = make_device(device, handle)
    if (status == linreg_ok) handle = renew_lease(device%held, handle, c_funloc(c_free_device))
  end function

  !> The handle for a call, which is null without a team.
  integer(c_int) function open_team(team, handle) result(status)
    type(linreg_team), intent(in) :: team
    type(c_ptr), intent(out) :: handle
    status = linreg_ok
    handle = team%borrowed
    if (.not. allocated(team%held)) return
    handle = shared_handle(team%held)
    if (.not. c_associated(handle)) status = refuse('this is a copy of a team, and the original was replaced or freed')
  end function

  subroutine own_team(team, handle)
    type(linreg_team), intent(inout) :: team
    type(c_ptr), intent(in) :: handle
    team%borrowed = c_null_ptr
    call start_lease(team%held, handle, c_funloc(c_free_team))
  end subroutine

  !> Collective. Each rank gives the `stat` of its last call, and all get 0, or else the `stat` and the message of the
  !> lowest rank that failed. With `message`, a `stat` that is not 0 is the program's own failure.
  subroutine team_agree(self, stat, message)
    class(linreg_team), intent(in) :: self
    class(*), intent(inout) :: stat
    character(*), intent(in), optional :: message
    type(c_ptr) :: handle
    integer(c_int) :: mine, status
    mine = to_c_int(to_integer(stat, 'stat'))
    if (mine /= linreg_ok .and. present(message)) mine = refuse(message)
    status = open_team(self, handle)
    if (status == linreg_ok) status = c_team_agree(handle, mine)
    call check(status, stat)
  end subroutine

  !> Each frees it now, and not at the end of its life.
  subroutine device_free(self)
    class(linreg_device_handle), intent(inout) :: self
    self%borrowed = c_null_ptr
    if (allocated(self%held)) deallocate (self%held)
  end subroutine

  subroutine team_free(self)
    class(linreg_team), intent(inout) :: self
    self%borrowed = c_null_ptr
    if (allocated(self%held)) deallocate (self%held)
  end subroutine

  subroutine free_device_and_handle(device)
    type(linreg_device_handle), intent(inout) :: device
    call c_free_device(device%borrowed)
    call device%free()
  end subroutine

  subroutine free_team_and_handle(team)
    type(linreg_team), intent(inout) :: team
    call c_free_team(team%borrowed)
    call team%free()
  end subroutine

  subroutine borrow_device(device, handle)
    type(linreg_device_handle), intent(out) :: device
    type(c_ptr), intent(in) :: handle
    device%borrowed = handle
  end subroutine

  subroutine borrow_team(team, handle)
    type(linreg_team), intent(out) :: team
    type(c_ptr), intent(in) :: handle
    team%borrowed = handle
  end subroutine
end module
