!> Turns the arguments of a Fortran call into the views and structs of the C API.
!>
!> Each step does nothing once `status` holds a failure, so a call checks only at its end.
module linreg_arguments
  use linreg_c
  use linreg_errors
  use linreg_arrays
  use linreg_fields
  use linreg_handles
  use linreg_option_types
  implicit none
  private
  public :: gather, take_options, take_field, place_rows, place_field, next_slab, take_labels, take_offsets
  public :: is_ready, explain_failure, model_of

  integer, parameter, public :: the_x = 1, the_y = 2, the_out = 3, the_weights = 4, the_mask = 5, the_labels = 6
  character(*), parameter :: names(the_mask) = [character(10) :: 'X', 'y', 'the output', 'weights', 'mask']

  !> A slab of a few columns stays in the cache, and is long enough to share among threads.
  integer(c_int64_t), parameter :: points_per_slab = 32768

  !> What one call passes to C, with the copies that it points to. A variable of this type needs TARGET.
  type, public :: arguments
    integer(c_int) :: status = linreg_ok
    type(c_options) :: options
    type(linreg_view) :: views(the_out)
    type(grid) :: points
    logical :: has(the_labels) = .false.
    type(field) :: fields(the_labels)
    !> During `next_slab`, the fields above are slabs of these.
    type(layout), allocatable :: wholes(:)
    !> The labels of absorbed categories, and those of each category as C takes them.
    type(field) :: absorb
    type(linreg_labels), allocatable :: categories(:)
  end type

contains

  subroutine take_options(given, options)
    type(arguments), intent(inout) :: given
    type(linreg_options), intent(in), optional :: options
    given%options%size = c_sizeof(given%options)
    if (.not. present(options)) return
    given%options%ridge = options%ridge
    given%options%rank_tolerance = options%rank_tolerance
    given%options%tolerance = options%tolerance
    given%options%no_intercept = merge(1, 0, options%no_intercept)
    given%options%weights = options%weights
    given%status = open_team(options%team, given%options%team)
    if (given%status == linreg_ok) given%status = open_device(options%device, given%options%device)
  end subroutine

  !> Takes the options and all that has a value for each point, and checks the shapes. A call that does not take
  !> weights passes over those in the options, which may belong to other rows.
  subroutine gather(given, options, x, y, weights, mask, feature_dim, out, takes_weights)
    type(arguments), intent(inout), target :: given
    type(linreg_options), intent(in), optional :: options
    type(*), intent(in), target :: x(..)
    type(*), intent(in), target, optional :: y(..), weights(..), mask(..), out(..)
    class(*), intent(in), optional :: feature_dim
    logical, intent(in), optional :: takes_weights
    type(layout), allocatable :: partner
    call take_options(given, options)
    if (given%status /= linreg_ok) return
    if (present(y)) then
      partner = layout_of(y)
    else if (present(out)) then
      partner = layout_of(out)
    end if
    given%has(the_x) = .true.
    given%fields(the_x)%array = layout_of(x)
    given%status = find_grid(given%points, given%fields(the_x)%array, to_integer(feature_dim, 'feature_dim'), partner)
    if (present(y)) call take_field(given, the_y, partner)
    if (present(out)) call take_field(given, the_out, layout_of(out))
    if (present(mask)) call take_field(given, the_mask, layout_of(mask))
    if (present(weights)) call take_field(given, the_weights, layout_of(weights))
    if (present(takes_weights)) then
      if (.not. takes_weights) return
    end if
    associate (view => given%options%weights)
      if (view%rows == 0 .and. view%cols == 0 .and. .not. c_associated(view%data)) return
      if (present(weights)) given%status = refuse('the weights are given twice: as `weights` and in the options')
      call take_field(given, the_weights, layout_of_view(view))
    end associate
  end subroutine

  subroutine take_field(given, which, array)
    type(arguments), intent(inout) :: given
    integer, intent(in) :: which
    type(layout), intent(in) :: array
    if (given%status /= linreg_ok) return
    given%has(which) = .true.
    given%fields(which)%array = array
    given%status = conform(given%points, given%fields(which)%array, trim(names(which)), which <= the_out)
  end subroutine

  !> Makes the views. `in_sequence` is for a call in which the number of a row matters, so that no ghost cell may be
  !> one. With `to_keep`, the views outlive the call, so whatever may be a compiler's temporary is copied.
  subroutine place_rows(given, in_sequence, to_keep)
    type(arguments), intent(inout), target :: given
    logical, intent(in), optional :: in_sequence, to_keep
    integer(c_int8_t), target :: kept
    logical :: keeps, encloses
    integer :: which
    if (given%status /= linreg_ok) return
    keeps = .false.
    if (present(to_keep)) keeps = to_keep
    encloses = given%fields(the_x)%array%lasts .or. .not. keeps
    if (present(in_sequence)) encloses = encloses .and. .not. in_sequence
    if (encloses) call enclose(given%points, given%fields(the_x)%array)
    if (given%points%rows > given%points%points .and. .not. given%has(the_mask)) then
      kept = 1
      given%has(the_mask) = .true.
      given%fields(the_mask)%array = layout(c_loc(kept), logical_type, linreg_host, 1, given%points%rank + 1, &
                                            extents=given%points%extents)
    end if
    do which = the_x, the_mask
      if (given%has(which)) call place_field(given, which, keeps .and. .not. given%fields(which)%array%lasts)
    end do
  end subroutine

  subroutine place_field(given, which, must_copy)
    type(arguments), intent(inout), target :: given
    integer, intent(in) :: which
    logical, intent(in) :: must_copy
    type(linreg_view) :: view
    integer(c_int32_t) :: type, bytes
    logical :: is_mask, is_whole
    if (given%status /= linreg_ok) return
    type = given%fields(which)%array%type
    if (type == c_sparse_type) then
      call place_sparse(given, which)
      return
    end if
    bytes = given%fields(which)%array%element_size
    is_mask = which == the_mask
    is_whole = type == integer_type .or. type == logical_type
    if (which == the_weights .and. is_whole) then
      type = linreg_f64
      bytes = c_sizeof(0.0_c_double)
    else if (is_mask .and. .not. is_whole) then
      given%status = refuse('the mask must be logical or integer')
      return
    end if
    ! The cells between the points of a mask are not the caller's to give, so they are cleared in a copy.
    given%status = place(given%points, given%fields(which), trim(names(which)), view, type, bytes, is_mask, &
                         must_copy .or. (is_mask .and. given%points%rows > given%points%points))
    select case (which)
    case (the_weights)
      given%options%weights = view
    case (the_mask)
      given%options%mask = c_mask(view%data, view%rows, bytes, view%memory, 1)
    case default
      given%views(which) = view
    end select
  end subroutine

  subroutine place_sparse(given, which)
    type(arguments), intent(inout), target :: given
    integer, intent(in) :: which
    type(c_sparse), pointer :: x
    x => given%fields(which)%array%sparse
    if (which /= the_x) then
      given%status = refuse(trim(names(which))//' is sparse, which only X may be')
    else if (given%points%feature_dim /= 2) then
      given%status = refuse('the features of a sparse X are its columns, so it takes no other feature_dim')
    else if (x%format == 0) then
      given%status = refuse('a sparse X needs contiguous lists in one memory: integer offsets, and as many integer '// &
                            'indices as values')
    else
      given%views(the_x) = linreg_view(c_loc(x), c_sparse_type, x%memory, x%rows, x%cols)
    end if
  end subroutine

  !> For a call that writes to each point, and so must not take ghost cells as rows. While it returns true, the caller
  !> works on the views. They are the whole arrays if those lie in rows, and otherwise copies of a few planes at a time.
  logical function next_slab(given) result(more)
    type(arguments), intent(inout), target :: given
    integer(c_int64_t) :: before, planes, all_planes
    integer :: which
    more = .false.
    if (given%status /= linreg_ok) return
    before = 0
    if (allocated(given%wholes)) then
      call copy_back(given%fields(the_out))
      before = given%points%planes_before + given%points%extents(given%points%rank)
      if (before >= given%wholes(the_x)%extents(given%points%rank)) return
    else
      given%wholes = given%fields%array
    end if
    all_planes = given%wholes(the_x)%extents(given%points%rank)
    if (given%points%rank > 1 .and. given%points%points > 0 .and. &
        .not. (lies_in_rows(given%points, given%wholes(the_x)) .and. &
               lies_in_rows(given%points, given%wholes(the_out))) .or. before > 0) then
      planes = min(all_planes - before, max(1_c_int64_t, points_per_slab / given%points%steps(given%points%rank)))
      do which = the_x, the_mask
        if (given%has(which)) given%fields(which)%array = slab_of(given%wholes(which), before, planes)
      end do
      given%points%planes_before = before
      given%points%extents(given%points%rank) = planes
      given%points%points = planes * given%points%steps(given%points%rank)
      given%points%rows = given%points%points
    end if
    call place_rows(given, in_sequence=.true.)
    more = given%status == linreg_ok
  end function

  !> Whether there are labels, either in the options or as an argument.
  logical function find_labels(given, in_options, name, argument) result(found)
    type(arguments), intent(inout) :: given
    type(linreg_labels), intent(in) :: in_options
    character(*), intent(in) :: name
    type(*), intent(in), target, optional :: argument(..)
    found = in_options%count /= 0 .or. c_associated(in_options%data)
    if (given%status /= linreg_ok) then
      found = .false.
    else if (found .and. present(argument)) then
      given%status = refuse('`'//name//'` is given twice: as an argument and in the options')
    else if (found) then
      given%fields(the_labels)%array = layout_of_labels(in_options)
    else if (present(argument)) then
      given%fields(the_labels)%array = layout_of(argument)
      found = .true.
      if (given%fields(the_labels)%array%type /= integer_type) given%status = refuse('`'//name//'` must be integers')
    end if
    found = found .and. given%status == linreg_ok
  end function

  subroutine place_labels(given, points, labels, name, must_copy)
    type(arguments), intent(inout), target :: given
    type(grid), intent(in) :: points
    type(linreg_labels), intent(out) :: labels
    character(*), intent(in) :: name
    logical, intent(in) :: must_copy
    type(linreg_view) :: view
    integer(c_int32_t) :: bytes
    bytes = merge(4, 8, given%fields(the_labels)%array%element_size == 4 .and. .not. must_copy)
    given%status = place(points, given%fields(the_labels), name, view, integer_type, bytes, .true., must_copy)
    labels = linreg_labels(view%data, view%rows, view%memory + merge(c_labels_32, 0, bytes == 4))
  end subroutine

  !> After `place_rows`: a label for each point, from `labels` or from `argument`. It leaves them in `labels`.
  subroutine take_labels(given, labels, name, argument)
    type(arguments), intent(inout), target :: given
    type(linreg_labels), intent(inout) :: labels
    character(*), intent(in) :: name
    type(*), intent(in), target, optional :: argument(..)
    if (.not. find_labels(given, labels, name, argument)) return
    given%status = conform(given%points, given%fields(the_labels)%array, name, .false.)
    if (given%status == linreg_ok) call place_labels(given, given%points, labels, name, .false.)
  end subroutine

  !> Likewise the offsets of groups. As an argument on the host they may count from 1, which the first of them shows.
  subroutine take_offsets(given, offsets, argument)
    type(arguments), intent(inout), target :: given
    type(linreg_labels), intent(inout) :: offsets
    type(*), intent(in), target, optional :: argument(..)
    type(grid) :: list
    logical :: may_shift
    if (.not. find_labels(given, offsets, 'offsets', argument)) return
    associate (held => given%fields(the_labels))
      if (held%array%rank == 0 .or. product(held%array%extents(2:held%array%rank)) /= 1 .or. held%array%rank > 2) then
        given%status = refuse('`offsets` must be a list')
        return
      end if
      may_shift = present(argument) .and. held%array%memory == linreg_host .and. held%array%extents(1) > 0
      given%status = find_grid(list, held%array, 2_c_int64_t)
      call place_labels(given, list, offsets, 'offsets', may_shift)
      if (given%status /= linreg_ok .or. .not. may_shift) return
      if (held%copy(1) == 1) held%copy = held%copy - 1
    end associate
  end subroutine

  !> Whether to make a collective call. If this rank cannot, it tells the others, who would wait for it in theirs.
  logical function is_ready(given)
    type(arguments), intent(inout) :: given
    is_ready = given%status == linreg_ok
    if (.not. is_ready) given%status = c_team_agree(given%options%team, given%status)
  end function

  !> Adds to the library's message what only Fortran knows.
  subroutine explain_failure(given)
    type(arguments), intent(in) :: given
    if (given%status == linreg_invalid_data) call name_point(given%points, c_associated(given%options%team))
  end subroutine

  !> `coefficients` is (d, k), or any one row or column of d k values. For another shape, the model has -1 features,
  !> which the library reports.
  type(linreg_model) function model_of(coefficients, intercepts) result(model)
    real(c_double), intent(in), target, contiguous :: coefficients(..), intercepts(:)
    model = linreg_model(c_null_ptr, c_null_ptr, -1, size(intercepts))
    if (size(coefficients) == 0) model%features = 0
    if (size(intercepts) > 0) model%intercepts = c_loc(intercepts)
    if (size(coefficients) == 0 .or. size(intercepts) == 0) return
    if (mod(size(coefficients), size(intercepts)) /= 0) return
    if (count(shape(coefficients) > 1) > 1) then
      if (size(coefficients, rank(coefficients)) /= size(intercepts)) return
    end if
    model = linreg_model(c_loc(coefficients), c_loc(intercepts), &
                         size(coefficients) / size(intercepts), size(intercepts))
  end function
end module
