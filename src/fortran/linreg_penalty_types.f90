!> The options of the lasso and of constraints, and their declarations in linreg.h.
module linreg_penalty_types
  use linreg_c
  use linreg_errors
  use linreg_arrays
  implicit none
  private
  public :: lasso_in_c, hold_constraints
  public :: c_fit_lasso, c_fit_constrained, c_accumulator_fit_lasso, c_accumulator_fit_constrained

  type, public :: linreg_lasso_options
    real(c_double), allocatable :: penalties(:), l1_ratios(:)
    integer(c_int64_t) :: path_length = 0
    real(c_double) :: path_ratio = 0
    real(c_double), allocatable :: penalty_factors(:), lower(:), upper(:)
    logical :: positive = .false., standardize = .false.
    integer(c_int64_t) :: folds = 0
    logical :: keep_path = .false.
  end type

  !> The matrices are (rows, d), as they are written in the mathematics.
  type, public :: linreg_constraints
    real(c_double), allocatable :: lower(:), upper(:)
    logical :: positive = .false.
    real(c_double), allocatable :: equalities(:, :), equality_values(:)
    real(c_double), allocatable :: penalty_factors(:), penalty_matrix(:, :), prior(:)
  end type

  !> These stand in for the structure constructors, as for the ridge. They take a number or a list, of any kind.
  interface linreg_lasso_options
    module procedure new_lasso_options
  end interface
  interface linreg_constraints
    module procedure new_constraints
  end interface

  type, bind(c) :: c_list
    type(c_ptr) :: values = c_null_ptr
    integer(c_int64_t) :: count = 0
  end type

  type, public, bind(c) :: c_lasso_options
    integer(c_size_t) :: size = 0
    type(c_list) :: penalties = c_list(), l1_ratios = c_list()
    integer(c_int64_t) :: path_length = 0
    real(c_double) :: path_ratio = 0
    type(c_list) :: penalty_factors = c_list(), lower = c_list(), upper = c_list()
    integer(c_int64_t) :: positive = 0, standardize = 0, folds = 0, keep_path = 0
    type(linreg_labels) :: fold_labels = linreg_labels()
  end type

  type, bind(c) :: c_constraints
    integer(c_size_t) :: size = 0
    type(c_list) :: lower = c_list(), upper = c_list()
    integer(c_int64_t) :: positive = 0
    type(c_list) :: equalities = c_list(), equality_values = c_list()
    type(c_list) :: penalty_factors = c_list(), penalty_matrix = c_list(), prior = c_list()
  end type

  !> The C struct, with the row-major matrices that it points to. A variable of this type needs TARGET.
  type, public :: held_constraints
    type(c_constraints) :: c
    real(c_double), allocatable :: equalities(:), penalty_matrix(:)
  end type

  interface
    integer(c_int) function c_fit_lasso(x, y, options, lasso, result) bind(c, name='linreg_fit_lasso')
      import
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
      type(c_lasso_options), intent(in) :: lasso
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_fit_constrained(x, y, options, constraints, result) bind(c, name='linreg_fit_constrained')
      import
      type(linreg_view), value :: x, y
      type(c_options), intent(in) :: options
      type(c_constraints), intent(in) :: constraints
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_accumulator_fit_lasso(folds, count, options, lasso, result) &
        bind(c, name='linreg_accumulator_fit_lasso')
      import
      type(c_ptr), intent(in) :: folds(*)
      integer(c_int64_t), value :: count
      type(c_options), intent(in) :: options
      type(c_lasso_options), intent(in) :: lasso
      type(c_ptr), intent(inout) :: result
    end function
    integer(c_int) function c_accumulator_fit_constrained(accumulator, options, constraints, result) &
        bind(c, name='linreg_accumulator_fit_constrained')
      import
      type(c_ptr), value :: accumulator
      type(c_options), intent(in) :: options
      type(c_constraints), intent(in) :: constraints
      type(c_ptr), intent(inout) :: result
    end function
  end interface

contains

  type(linreg_lasso_options) function new_lasso_options(penalties, l1_ratios, path_length, path_ratio, &
      penalty_factors, lower, upper, positive, standardize, folds, keep_path) result(options)
    type(*), intent(in), target, optional :: penalties(..), l1_ratios(..), penalty_factors(..), lower(..), upper(..)
    class(*), intent(in), optional :: path_length, path_ratio, positive, standardize, folds, keep_path
    if (present(penalties)) call copy_list(layout_of(penalties), options%penalties)
    if (present(l1_ratios)) call copy_list(layout_of(l1_ratios), options%l1_ratios)
    if (present(penalty_factors)) call copy_list(layout_of(penalty_factors), options%penalty_factors)
    if (present(lower)) call copy_list(layout_of(lower), options%lower)
    if (present(upper)) call copy_list(layout_of(upper), options%upper)
    options%path_length = to_integer(path_length, 'path_length')
    options%path_ratio = to_real(path_ratio, 'path_ratio')
    options%positive = to_integer(positive, 'positive') /= 0
    options%standardize = to_integer(standardize, 'standardize') /= 0
    options%folds = to_integer(folds, 'folds')
    options%keep_path = to_integer(keep_path, 'keep_path') /= 0
  end function

  type(linreg_constraints) function new_constraints(lower, upper, positive, equalities, equality_values, &
      penalty_factors, penalty_matrix, prior) result(options)
    type(*), intent(in), target, optional :: lower(..), upper(..), equalities(..), equality_values(..)
    type(*), intent(in), target, optional :: penalty_factors(..), penalty_matrix(..), prior(..)
    class(*), intent(in), optional :: positive
    if (present(lower)) call copy_list(layout_of(lower), options%lower)
    if (present(upper)) call copy_list(layout_of(upper), options%upper)
    if (present(equalities)) call copy_matrix(layout_of(equalities), options%equalities)
    if (present(equality_values)) call copy_list(layout_of(equality_values), options%equality_values)
    if (present(penalty_factors)) call copy_list(layout_of(penalty_factors), options%penalty_factors)
    if (present(penalty_matrix)) call copy_matrix(layout_of(penalty_matrix), options%penalty_matrix)
    if (present(prior)) call copy_list(layout_of(prior), options%prior)
    options%positive = to_integer(positive, 'positive') /= 0
  end function

  !> A number or a list becomes one row.
  subroutine copy_matrix(given, matrix)
    type(layout), intent(in) :: given
    real(c_double), allocatable, intent(out) :: matrix(:, :)
    real(c_double), allocatable, target :: numbers(:, :)
    type(layout) :: from
    if (all(given%type /= [linreg_f32, linreg_f64, integer_type]) .or. given%rank > 2 .or. given%memory /= linreg_host) &
      error stop 'linreg: penalties and constraints must be numbers, lists or matrices on the host'
    from = given
    from%extents(given%rank + 1:2) = 1
    from%rank = 2
    allocate (numbers(from%extents(1), from%extents(2)))
    call copy_elements(from, layout_of(numbers))
    matrix = numbers
    if (given%rank < 2) matrix = transpose(numbers)
  end subroutine

  !> A matrix of (d, k) has the values of each target in turn.
  subroutine copy_list(given, list)
    type(layout), intent(in) :: given
    real(c_double), allocatable, intent(out) :: list(:)
    real(c_double), allocatable :: matrix(:, :)
    call copy_matrix(given, matrix)
    list = reshape(matrix, [size(matrix)])
  end subroutine

  type(c_list) function list_of(values)
    real(c_double), allocatable, intent(in), target :: values(:)
    list_of = c_list()
    if (.not. allocated(values)) return
    if (size(values) > 0) list_of = c_list(c_loc(values), size(values, kind=c_int64_t))
  end function

  !> It points into `given`.
  type(c_lasso_options) function lasso_in_c(given) result(c)
    type(linreg_lasso_options), intent(in), target, optional :: given
    c = c_lasso_options()
    c%size = c_sizeof(c)
    if (.not. present(given)) return
    c = c_lasso_options(c_sizeof(c), list_of(given%penalties), list_of(given%l1_ratios), given%path_length, &
                        given%path_ratio, list_of(given%penalty_factors), list_of(given%lower), list_of(given%upper), &
                        merge(1, 0, given%positive), merge(1, 0, given%standardize), given%folds, &
                        merge(1, 0, given%keep_path), linreg_labels())
  end function

  !> For an X of so many `features`. A rank that has no rows may give 0.
  integer(c_int) function hold_constraints(held, features, given) result(status)
    type(held_constraints), intent(out), target :: held
    integer(c_int64_t), intent(in) :: features
    type(linreg_constraints), intent(in), target, optional :: given
    status = linreg_ok
    held%c%size = c_sizeof(held%c)
    if (.not. present(given)) return
    if (allocated(given%equalities)) call take_rows(given%equalities, held%equalities, 'equalities')
    if (allocated(given%penalty_matrix)) call take_rows(given%penalty_matrix, held%penalty_matrix, 'penalty_matrix')
    held%c = c_constraints(c_sizeof(held%c), list_of(given%lower), list_of(given%upper), merge(1, 0, given%positive), &
                           list_of(held%equalities), list_of(given%equality_values), list_of(given%penalty_factors), &
                           list_of(held%penalty_matrix), list_of(given%prior))
  contains
    subroutine take_rows(matrix, rows, name)
      real(c_double), intent(in) :: matrix(:, :)
      real(c_double), allocatable, intent(out) :: rows(:)
      character(*), intent(in) :: name
      if (features > 0 .and. size(matrix, 2) /= features) status = refuse('`'//name//'` needs a column for each of X')
      rows = reshape(transpose(matrix), [size(matrix)])
    end subroutine
  end function
end module
