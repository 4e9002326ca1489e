!> The options of each call, as in linreg.h: zero means the default. A structure constructor converts numbers and
!> logicals of any kind.
module linreg_option_types
  use linreg_c
  use linreg_errors
  use linreg_arrays
  use linreg_handles
  implicit none
  private
  public :: to_c

  type, public :: linreg_options
    real(c_double) :: ridge = 0, rank_tolerance = 0
    logical :: no_intercept = .false.
    type(linreg_view) :: weights = linreg_view()
    type(linreg_device_handle) :: device = linreg_device_handle()
    type(linreg_team) :: team = linreg_team()
    real(c_double) :: tolerance = 0
  end type

  type, public :: linreg_descent_options
    real(c_double) :: learning_rate = 0
    integer(c_int64_t) :: epochs = 0, batch_size = 0, seed = 0
    logical :: force_gradient_kernel = .false.
    type(c_funptr) :: on_epoch = c_null_funptr
    type(c_ptr) :: context = c_null_ptr
  end type

  type, public :: linreg_summary_options
    integer(c_int64_t) :: covariance = linreg_classical
    real(c_double) :: confidence = 0
    type(linreg_labels) :: clusters = linreg_labels(), second_clusters = linreg_labels()
    integer(c_int64_t) :: lags = 0
    logical :: durbin_watson = .false.
  end type

  type, public :: linreg_ridge_options
    real(c_double), allocatable :: penalties(:)
    integer(c_int64_t) :: validation = linreg_generalized, folds = 0
    logical :: per_target = .false., standardize = .false., keep_path = .false.
    type(linreg_labels) :: fold_labels = linreg_labels()
    type(c_ptr), private :: borrowed_penalties = c_null_ptr
    integer(c_int64_t), private :: borrowed_count = 0
  end type

  type, public :: linreg_group_options
    type(linreg_labels) :: labels = linreg_labels(), offsets = linreg_labels()
    logical :: statistics = .false.
    integer(c_int64_t) :: memory = linreg_host
  end type

  type, public :: linreg_rolling_options
    logical :: expanding = .false.
    integer(c_int64_t) :: step = 1
    type(linreg_labels) :: labels = linreg_labels()
    logical :: statistics = .false.
  end type

  !> It takes the c_ptr that `linreg_mpi_team` gives.
  interface linreg_options
    module procedure with_c_team
  end interface

  !> The first stands in for the structure constructor, which gfortran 12 miscompiles for a reversed section.
  interface linreg_ridge_options
    module procedure with_penalties, with_c_penalties
  end interface

  interface to_c
    module procedure descent_to_c, summary_to_c, ridge_to_c, groups_to_c, rolling_to_c
  end interface

contains

  type(linreg_options) function with_c_team(ridge, rank_tolerance, no_intercept, weights, device, team, tolerance) &
    result(options)
    class(*), intent(in), optional :: ridge, rank_tolerance, no_intercept, tolerance
    type(linreg_view), intent(in), optional :: weights
    type(linreg_device_handle), intent(in), optional :: device
    type(c_ptr), intent(in) :: team
    options%ridge = to_real(ridge, 'ridge')
    options%rank_tolerance = to_real(rank_tolerance, 'rank_tolerance')
    options%no_intercept = to_integer(no_intercept, 'no_intercept') /= 0
    if (present(weights)) options%weights = weights
    if (present(device)) options%device = device
    options%team = team
    options%tolerance = to_real(tolerance, 'tolerance')
  end function

  !> It copies a list of numbers of any kind.
  type(linreg_ridge_options) function with_penalties(penalties, validation, folds, per_target, standardize, keep_path, &
                                                     fold_labels) result(options)
    type(*), intent(in), target :: penalties(:)
    class(*), intent(in), optional :: validation, folds, per_target, standardize, keep_path
    type(linreg_labels), intent(in), optional :: fold_labels
    type(layout) :: given
    real(c_double), allocatable, target :: numbers(:)
    options = with_c_penalties(c_null_ptr, 0, validation, folds, per_target, standardize, keep_path, fold_labels)
    given = layout_of(penalties)
    if (all(given%type /= [linreg_f32, linreg_f64, integer_type])) error stop 'linreg: `penalties` has the wrong type'
    allocate (numbers(size(penalties)))
    call copy_elements(given, layout_of(numbers))
    call move_alloc(numbers, options%penalties)
  end function

  !> As in C: it borrows `penalty_count` doubles.
  type(linreg_ridge_options) function with_c_penalties(penalties, penalty_count, validation, folds, per_target, &
                                                       standardize, keep_path, fold_labels) result(options)
    type(c_ptr), intent(in) :: penalties
    class(*), intent(in), optional :: penalty_count, validation, folds, per_target, standardize, keep_path
    type(linreg_labels), intent(in), optional :: fold_labels
    options%borrowed_penalties = penalties
    options%borrowed_count = to_integer(penalty_count, 'penalty_count')
    options%validation = to_integer(validation, 'validation')
    options%folds = to_integer(folds, 'folds')
    options%per_target = to_integer(per_target, 'per_target') /= 0
    options%standardize = to_integer(standardize, 'standardize') /= 0
    options%keep_path = to_integer(keep_path, 'keep_path') /= 0
    if (present(fold_labels)) options%fold_labels = fold_labels
  end function

  integer(c_int64_t) function flag(value)
    logical, intent(in) :: value
    flag = merge(1, 0, value)
  end function

  ! Each gives the C struct, whose labels may still have gaps.

  subroutine descent_to_c(c, given)
    type(c_descent_options), intent(out) :: c
    type(linreg_descent_options), intent(in), optional :: given
    type(linreg_descent_options) :: o
    if (present(given)) o = given
    c = c_descent_options(c_sizeof(c), o%learning_rate, o%epochs, o%batch_size, o%seed, flag(o%force_gradient_kernel), &
                          o%on_epoch, o%context)
  end subroutine

  subroutine summary_to_c(c, given)
    type(c_summary_options), intent(out) :: c
    type(linreg_summary_options), intent(in), optional :: given
    type(linreg_summary_options) :: o
    if (present(given)) o = given
    c = c_summary_options(c_sizeof(c), o%covariance, o%confidence, o%clusters, o%second_clusters, o%lags, &
                          flag(o%durbin_watson))
  end subroutine

  subroutine ridge_to_c(c, given)
    type(c_ridge_options), intent(out) :: c
    type(linreg_ridge_options), intent(in), target, optional :: given
    c = c_ridge_options(c_sizeof(c), c_null_ptr, 0, linreg_generalized, 0, 0, 0, 0, linreg_labels())
    if (.not. present(given)) return
    c = c_ridge_options(c_sizeof(c), given%borrowed_penalties, given%borrowed_count, given%validation, given%folds, &
                        flag(given%per_target), flag(given%standardize), flag(given%keep_path), given%fold_labels)
    if (.not. allocated(given%penalties)) return
    c%penalty_count = size(given%penalties)
    c%penalties = c_null_ptr
    if (c%penalty_count > 0) c%penalties = c_loc(given%penalties)
  end subroutine

  subroutine groups_to_c(c, given)
    type(c_group_options), intent(out) :: c
    type(linreg_group_options), intent(in), optional :: given
    type(linreg_group_options) :: o
    if (present(given)) o = given
    c = c_group_options(c_sizeof(c), o%labels, o%offsets, flag(o%statistics), o%memory)
  end subroutine

  subroutine rolling_to_c(c, given)
    type(c_rolling_options), intent(out) :: c
    type(linreg_rolling_options), intent(in), optional :: given
    type(linreg_rolling_options) :: o
    if (present(given)) o = given
    c = c_rolling_options(c_sizeof(c), flag(o%expanding), o%step, flag(o%statistics), o%labels)
  end subroutine
end module
