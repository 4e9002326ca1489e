!> The state of an accumulator as a Fortran value.
!>
!> The value is a checkpoint and a journal of the calls since, in allocatable components, so every kind of copy is
!> independent. The handle that does the work is only a cache: a copy cannot reach it, and makes its own from the value.
!> The journal spares a short `add` from saving O(d^2) numbers, which takes far longer than adding a row.
module linreg_states
  use linreg_c
  use linreg_leases
  implicit none
  private
  public :: adopt, open_to_read, close_after_reading, open_to_change, note_change, note_step, note_options

  !> The journal may grow to so many times the checkpoint's size. More would save less often, and take more memory.
  integer, parameter :: journal_factor = 8

  type, public :: accumulator_state
    private
    integer(c_int8_t), allocatable :: checkpoint(:)
    integer(c_int64_t), allocatable :: journal(:)
    integer(c_int64_t) :: journal_words = 0
    !> What `add` was given that belongs to `solve`. A handle remembers this, and a checkpoint does not.
    type(c_options) :: for_solve
    type(lease), allocatable :: cache
  end type

  !> A call of `add` or `decay`. See linreg_journal.c.
  type, public, bind(c) :: step
    type(linreg_view) :: x = linreg_view(), y = linreg_view(), weights = linreg_view()
    type(c_mask) :: mask = c_mask()
    real(c_double) :: factor = 1
  end type

  interface
    integer(c_int64_t) function entry_words(taken) bind(c, name='linreg_fortran_entry_words')
      import
      type(step), intent(in) :: taken
    end function
    subroutine record(taken, entry) bind(c, name='linreg_fortran_record')
      import
      type(step), intent(in) :: taken
      integer(c_int64_t), intent(out) :: entry(*)
    end subroutine
    integer(c_int) function replay(journal, words, handle) bind(c, name='linreg_fortran_replay')
      import
      integer(c_int64_t), intent(in) :: journal(*)
      integer(c_int64_t), value :: words
      type(c_ptr), value :: handle
    end function
  end interface

contains

  !> Starts over from a new handle, which the state takes over.
  integer(c_int) function adopt(self, handle) result(status)
    type(accumulator_state), intent(inout) :: self
    type(c_ptr), intent(in) :: handle
    status = save_bytes(c_accumulator_save, handle, self%checkpoint)
    if (status /= linreg_ok) then
      call c_accumulator_free(handle)
      return
    end if
    self%journal_words = 0
    self%for_solve = c_options()
    call start_lease(self%cache, handle, c_funloc(c_accumulator_free))
  end function

  !> A new handle from the value, or null after a failure.
  integer(c_int) function rebuild(self, handle) result(status)
    type(accumulator_state), intent(in), target :: self
    type(c_ptr), intent(out) :: handle
    type(c_options) :: for_solve
    handle = c_null_ptr
    if (.not. allocated(self%checkpoint)) then
      status = c_refuse('the accumulator does not exist yet: call `create` or `load` first'//c_null_char)
      return
    end if
    for_solve = self%for_solve
    for_solve%size = c_sizeof(for_solve)
    status = c_accumulator_load(c_loc(self%checkpoint), size(self%checkpoint, kind=c_size_t), handle)
    if (status == linreg_ok) status = c_accumulator_add(handle, linreg_view(), linreg_view(), for_solve)
    if (status == linreg_ok .and. self%journal_words > 0) status = replay(self%journal, self%journal_words, handle)
    if (status == linreg_ok) return
    call c_accumulator_free(handle)
    handle = c_null_ptr
  end function

  !> A handle that the caller leaves unchanged, and gives to `close_after_reading`.
  integer(c_int) function open_to_read(self, handle) result(status)
    type(accumulator_state), intent(in) :: self
    type(c_ptr), intent(out) :: handle
    status = linreg_ok
    handle = owned_handle(self%cache, to_change=.false.)
    if (.not. c_associated(handle)) status = rebuild(self, handle)
  end function

  subroutine close_after_reading(self, handle)
    type(accumulator_state), intent(in) :: self
    type(c_ptr), intent(in) :: handle
    if (.not. c_associated(owned_handle(self%cache, to_change=.false.))) call c_accumulator_free(handle)
  end subroutine

  !> The state's own handle. A caller that changes it must then call `note_change` or `note_step`.
  integer(c_int) function open_to_change(self, handle) result(status)
    type(accumulator_state), intent(inout) :: self
    type(c_ptr), intent(out) :: handle
    status = linreg_ok
    handle = owned_handle(self%cache, to_change=.true.)
    if (c_associated(handle)) return
    status = rebuild(self, handle)
    if (status == linreg_ok) call start_lease(self%cache, handle, c_funloc(c_accumulator_free))
  end function

  !> Takes a new checkpoint. If that fails, the handle goes, and the state is as it was before the change.
  integer(c_int) function note_change(self, handle) result(status)
    type(accumulator_state), intent(inout), target :: self
    type(c_ptr), intent(in) :: handle
    integer(c_size_t) :: count
    count = size(self%checkpoint, kind=c_size_t)
    ! Asking for the size costs as much as saving, and few changes alter it. So the old size is tried first.
    status = c_accumulator_save(handle, c_loc(self%checkpoint), count)
    if (status == linreg_ok .and. count < size(self%checkpoint, kind=c_size_t)) self%checkpoint = self%checkpoint(:count)
    if (status /= linreg_ok) status = save_bytes(c_accumulator_save, handle, self%checkpoint)
    if (status == linreg_ok) self%journal_words = 0
    if (status /= linreg_ok) deallocate (self%cache)
  end function

  !> Records a step that the handle has taken: in the journal if there is room, and otherwise by a new checkpoint.
  integer(c_int) function note_step(self, handle, taken) result(status)
    type(accumulator_state), intent(inout) :: self
    type(c_ptr), intent(in) :: handle
    type(step), intent(in) :: taken
    integer(c_int64_t) :: words, room
    words = entry_words(taken)
    room = journal_factor * size(self%checkpoint, kind=c_int64_t) / c_sizeof(words)
    if (words < 0 .or. self%journal_words + words > room) then
      status = note_change(self, handle)
      return
    end if
    call reserve(self, min(2 * (self%journal_words + words), room), self%journal_words + words)
    call record(taken, self%journal(self%journal_words + 1:))
    self%journal_words = self%journal_words + words
    status = linreg_ok
  end function

  !> Gives the journal room for `wanted` words, unless it already has room for those `needed`.
  subroutine reserve(self, wanted, needed)
    type(accumulator_state), intent(inout) :: self
    integer(c_int64_t), intent(in) :: wanted, needed
    integer(c_int64_t), allocatable :: longer(:)
    if (.not. allocated(self%journal)) allocate (self%journal(0))
    if (size(self%journal, kind=c_int64_t) >= needed) return
    allocate (longer(wanted))
    longer(:self%journal_words) = self%journal(:self%journal_words)
    call move_alloc(longer, self%journal)
  end subroutine

  !> Remembers the options of an `add` that succeeded, for the handles of copies.
  subroutine note_options(self, options)
    type(accumulator_state), intent(inout) :: self
    type(c_options), intent(in) :: options
    if (options%ridge > 0) self%for_solve%ridge = options%ridge
    if (options%no_intercept /= 0) self%for_solve%no_intercept = 1
    if (options%rank_tolerance > 0) self%for_solve%rank_tolerance = options%rank_tolerance
  end subroutine
end module
