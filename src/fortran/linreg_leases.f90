!> Ownership of a C handle that is safe under every kind of Fortran copy: a copy of a lease cannot free the handle,
!> and knows when the owner has. linreg_lease_table.c says how.
module linreg_leases
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: start_lease, renew_lease, shared_handle, owned_handle, lease_count

  !> Hold it as an allocatable component. That keeps its address when its holder is moved, and gfortran 12 finalises
  !> it in assignments and function results, where it skips the final procedure of the holder itself.
  type, public :: lease
    private
    integer(c_int64_t) :: key(3) = 0
    !> A size that little else has makes malloc give a new lease the address of one that was freed without being
    !> finalised. That is how the table finds such a lease, and ends it.
    integer(c_int64_t) :: padding(86) = 0
  contains
    final :: end_lease
  end type

  interface
    !> How many handles are leased. A leak checker takes them all as reachable, so the tests ask here.
    integer(c_int64_t) function lease_count() bind(c, name='linreg_fortran_lease_count')
      import
    end function
    type(c_ptr) function c_lease(key, handle, destroy) bind(c, name='linreg_fortran_lease')
      import
      integer(c_int64_t) :: key(3)
      type(c_ptr), value :: handle
      type(c_funptr), value :: destroy
    end function
    type(c_ptr) function c_shared(key) bind(c, name='linreg_fortran_shared')
      import
      integer(c_int64_t) :: key(3)
    end function
    type(c_ptr) function c_owned(key, to_change) bind(c, name='linreg_fortran_owned')
      import
      integer(c_int64_t) :: key(3)
      logical(c_bool), value :: to_change
    end function
    subroutine c_release(key) bind(c, name='linreg_fortran_release')
      import
      integer(c_int64_t) :: key(3)
    end subroutine
  end interface

contains

  !> Makes `self` the owner of `handle`, which `destroy` frees. A handle that it owned before is freed now.
  subroutine start_lease(self, handle, destroy)
    type(lease), allocatable, intent(inout), target :: self
    type(c_ptr), intent(in) :: handle
    type(c_funptr), value :: destroy
    type(c_ptr) :: leased
    if (allocated(self)) deallocate (self)
    allocate (self)
    leased = renew_lease(self, handle, destroy)
  end subroutine

  !> Makes a copy whose original is gone the owner of `handle`. Of threads that race, all get the first one's handle.
  !> `self` has no intent, here and below, because the table writes to a key that is otherwise only read.
  type(c_ptr) function renew_lease(self, handle, destroy) result(leased)
    type(lease), target :: self
    type(c_ptr), intent(in) :: handle
    type(c_funptr), value :: destroy
    leased = c_lease(self%key, handle, destroy)
  end function

  !> The handle if the owner, which may be `self` or the lease that it was copied from, still has it. Otherwise null.
  type(c_ptr) function shared_handle(self) result(handle)
    type(lease), target, optional :: self
    handle = c_null_ptr
    if (present(self)) handle = c_shared(self%key)
  end function

  !> The handle if `self` owns one, and otherwise null.
  type(c_ptr) function owned_handle(self, to_change) result(handle)
    type(lease), target, optional :: self
    logical, intent(in) :: to_change
    handle = c_null_ptr
    if (present(self)) handle = c_owned(self%key, logical(to_change, c_bool))
  end function

  !> `self` must not have TARGET: gfortran 12 would then pass the address of a descriptor in its place.
  subroutine end_lease(self)
    type(lease), intent(inout) :: self
    call c_release(self%key)
  end subroutine
end module
