!> Ownership of a C handle that is safe under every kind of Fortran copy: a copy of a lease can neither free the
!> handle nor reach it. linreg_lease_table.c says how.
module linreg_leases
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: start_lease, is_alive, owned_handle

  !> Hold it as an allocatable component. That keeps its address when its holder is moved, and gfortran 12 finalises
  !> it in assignments and function results, where it skips the final procedure of the holder itself.
  type, public :: lease
    private
    integer(c_int64_t) :: key(2) = 0
  contains
    final :: end_lease
  end type

  interface
    subroutine c_lease(key, handle, destroy) bind(c, name='linreg_fortran_lease')
      import
      type(c_ptr), value :: key, handle
      type(c_funptr), value :: destroy
    end subroutine
    logical(c_bool) function c_is_alive(key) bind(c, name='linreg_fortran_is_alive')
      import
      type(c_ptr), value :: key
    end function
    type(c_ptr) function c_owned(key, to_change) bind(c, name='linreg_fortran_owned')
      import
      type(c_ptr), value :: key
      logical(c_bool), value :: to_change
    end function
    subroutine c_release(key) bind(c, name='linreg_fortran_release')
      import
      type(c_ptr), value :: key
    end subroutine
  end interface

contains

  !> Makes `self` the owner of `handle`, which `destroy` frees. A handle that it owned before is freed now.
  subroutine start_lease(self, handle, destroy)
    type(lease), allocatable, intent(inout), target :: self
    type(c_ptr), intent(in) :: handle
    type(c_funptr), value :: destroy
    if (allocated(self)) deallocate (self)
    allocate (self)
    call c_lease(c_loc(self%key), handle, destroy)
  end subroutine

  !> Whether the owner, which may be `self` or the lease that it was copied from, still has the handle.
  logical function is_alive(self)
    type(lease), intent(in), target :: self
    is_alive = c_is_alive(c_loc(self%key))
  end function

  !> The handle if `self` owns one, and otherwise null. `self` has no intent, because `to_change` writes to it.
  type(c_ptr) function owned_handle(self, to_change) result(handle)
    type(lease), target, optional :: self
    logical, intent(in) :: to_change
    handle = c_null_ptr
    if (present(self)) handle = c_owned(c_loc(self%key), logical(to_change, c_bool))
  end function

  subroutine end_lease(self)
    type(lease), intent(inout), target :: self
    call c_release(c_loc(self%key))
  end subroutine
end module
