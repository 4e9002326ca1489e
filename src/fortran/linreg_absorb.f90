!> Absorbed categories: their labels as an argument, and predictions with their effects.
module linreg_absorb
  use linreg_c
  use linreg_errors
  use linreg_arrays
  use linreg_fields
  use linreg_arguments
  use linreg_members
  implicit none
  private
  public :: take_absorb, place_absorb, predict_with_effects

contains

  !> Before `place_rows`: the labels have the shape of the points, with a further dimension for several categories.
  subroutine take_absorb(given, absorb)
    type(arguments), intent(inout), target :: given
    type(*), intent(in), target, optional :: absorb(..)
    if (.not. present(absorb) .or. given%status /= linreg_ok) return
    given%absorb%array = layout_of(absorb)
    if (given%absorb%array%type /= integer_type) then
      given%status = refuse('`absorb` must be integers')
      return
    end if
    given%status = conform(given%points, given%absorb%array, 'absorb', .true.)
    if (given%status /= linreg_ok) return
    allocate (given%categories(given%absorb%array%extents(given%absorb%array%rank)))
    if (size(given%categories) == 0) given%status = refuse('`absorb` has no categories')
  end subroutine

  !> After `place_rows` or `next_slab`: puts the labels of those rows in the options.
  subroutine place_absorb(given)
    type(arguments), intent(inout), target :: given
    type(layout) :: whole
    type(linreg_view) :: view
    integer(c_int32_t) :: bytes
    integer :: c
    if (.not. allocated(given%categories) .or. given%status /= linreg_ok) return
    whole = given%absorb%array
    if (allocated(given%wholes)) &
      given%absorb%array = slab_of(whole, given%points%planes_before, given%points%extents(given%points%rank))
    bytes = merge(4, 8, whole%element_size == 4)
    given%status = place(given%points, given%absorb, 'absorb', view, integer_type, bytes, .true., .false.)
    given%absorb%array = whole
    do c = 1, size(given%categories)
      given%categories(c) = linreg_labels( &
        transfer(transfer(view%data, 0_c_intptr_t) + (c - 1) * view%col_stride * bytes, c_null_ptr), view%rows, &
        view%memory + merge(c_labels_32, 0, bytes == 4))
    end do
    given%options%absorb = c_loc(given%categories)
    given%options%absorb_count = size(given%categories)
  end subroutine

  !> For the rows of one slab. The effects are those of a result, which a program may have changed.
  subroutine predict_with_effects(given, model, effects)
    type(arguments), intent(inout), target :: given
    type(linreg_model), intent(in) :: model
    type(linreg_effects), intent(in), target :: effects(:)
    type(c_effects) :: held(size(effects))
    integer :: c
    if (.not. allocated(given%categories)) then
      given%status = refuse('the model has absorbed effects: give the labels of the rows as `absorb`')
    else if (size(given%categories) /= size(effects)) then
      given%status = refuse('the model has the effects of '//trim(decimal([size(effects, kind=c_int64_t)]))// &
                            ' categories, but `absorb` has '//trim(decimal([size(given%categories, kind=c_int64_t)])))
    end if
    do c = 1, size(effects)
      if (is_whole(effects(c))) then
        held(c) = c_effects(c_loc(effects(c)%levels), c_loc(effects(c)%values), size(effects(c)%levels, kind=c_int64_t))
      else if (given%status == linreg_ok) then
        given%status = refuse('the effects must have a value for each level and target')
      end if
    end do
    call place_absorb(given)
    if (given%status == linreg_ok) &
      given%status = c_predict_absorbed(given%views(the_x), model, held, given%views(the_out), given%options)
  contains
    logical function is_whole(own)
      type(linreg_effects), intent(in) :: own
      is_whole = allocated(own%levels) .and. allocated(own%values)
      if (is_whole) is_whole = size(own%levels) > 0 .and. size(own%values, 1) == size(own%levels) .and. &
                               size(own%values, 2) == model%targets
    end function
  end subroutine
end module
