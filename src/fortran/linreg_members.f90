!> The members of a result with their own types and shapes, for d features and k targets. Indices count from 1.
module linreg_members
  use linreg_c
  implicit none
  private
  public :: set_member, set_group_member, set_dependencies, set_effects, clear_members

  !> A value for each term of a model.
  type, public :: linreg_terms
    real(c_double), allocatable :: coefficients(:, :)  !< (d, k)
    real(c_double), allocatable :: intercepts(:)       !< (k)
  end type

  !> Columns of X that determine one another: to within rounding if `exact`, and otherwise to about four digits.
  type, public :: linreg_dependency
    integer, allocatable :: columns(:)
    logical :: exact = .true.
  end type

  !> The fixed effects of one absorbed category.
  type, public :: linreg_effects
    integer(c_int64_t), allocatable :: levels(:)  !< The labels, ascending.
    real(c_double), allocatable :: values(:, :)   !< (levels, k)
  end type

  !> The group is the last index. For fits on the device, it has only the labels.
  type, public :: linreg_group_fits
    integer(c_int64_t), allocatable :: labels(:)  !< Ascending. With offsets, 1, 2, 3, ...
    real(c_double), allocatable :: coefficients(:, :, :), intercepts(:, :)
    integer, allocatable :: ranks(:), statuses(:)
    integer(c_int64_t), allocatable :: rows(:)
    !> With `statistics`.
    real(c_double), allocatable :: std_errors(:, :, :), intercept_std_errors(:, :), r_squared(:, :)
    integer, allocatable :: reasons(:)
  end type

  !> Each is its namesake in the C++ headers. What the call did not give is unallocated, or if a number, -1.
  type, public :: members
    real(c_double), allocatable :: coefficients(:, :), intercepts(:)
    integer :: rank = -1, passes = -1
    real(c_double) :: condition = -1, estimated_error = -1
    type(linreg_dependency), allocatable :: dependencies(:)
    logical :: on_gpu = .false.
    ! The gradient and descent.
    real(c_double) :: loss = -1
    real(c_double), allocatable :: mean_squared_errors(:), losses(:)
    integer :: stop_reason = -1
    ! A summary. The lists have a value for each target, but for `variance_inflation`.
    integer(c_int64_t) :: rows = -1, rows_of_weight_zero = -1
    real(c_double) :: df_residual = -1, df_test = -1, mean_weight = -1
    logical :: has_constant = .false.
    integer :: reasons = -1
    real(c_double), allocatable :: residual_squares(:), noise_variance(:), residual_std(:), log_likelihood(:)
    real(c_double), allocatable :: aic(:), bic(:), r_squared(:), adjusted_r_squared(:), f_statistic(:), f_p_value(:)
    real(c_double), allocatable :: variance_inflation(:), durbin_watson(:)
    integer(c_int64_t) :: lags = -1
    integer(c_int64_t), allocatable :: cluster_counts(:)
    type(linreg_terms), allocatable :: std_errors, t_values, p_values, lower, upper
    ! Absorbed categories.
    type(linreg_effects), allocatable :: effects(:)
    real(c_double), allocatable :: within_r_squared(:)
    integer(c_int64_t) :: singletons = -1
    ! A search over p penalties, in f folds.
    real(c_double), allocatable :: penalties(:), chosen(:)
    real(c_double), allocatable :: scores(:, :), fold_scores(:, :, :)  !< (k, p), (k, p, f)
    real(c_double), allocatable :: fold_variances(:, :)  !< (k, f)
    real(c_double), allocatable :: path_coefficients(:, :, :), path_intercepts(:, :)  !< (d, k, p), (k, p)
    logical :: at_edge = .false.
    ! The lasso, which shares the members of a search; and constraints, which have only `steps`.
    real(c_double) :: penalty = -1, l1_ratio = -1, penalty_1se = -1
    real(c_double), allocatable :: duality_gaps(:), path_gaps(:, :), score_errors(:, :)  !< (k), (k, p), (k, p)
    type(linreg_terms), allocatable :: model_1se
    integer(c_int64_t) :: steps = -1
    type(linreg_group_fits), allocatable :: groups
    type(linreg_group_fits), allocatable :: windows  !< Of rolling fits, by row and with no labels.
  end type

contains

  !> INTENT(OUT) does all the work.
  subroutine clear_members(self)
    type(members), intent(out) :: self
  end subroutine

  !> Sets the member that C calls `name`, of a result with p penalties.
  subroutine set_member(self, name, values, d, k, p)
    type(members), intent(inout) :: self
    character(*), intent(in) :: name
    real(c_double), intent(in), contiguous :: values(:)
    integer, intent(in) :: d, k, p
    select case (name)
    case ('coefficients'); call set_matrix(self%coefficients, values, d, k)
    case ('intercepts'); self%intercepts = values
    case ('rank'); if (size(values) > 0) self%rank = int(values(1))
    case ('passes'); self%passes = int(values(1))
    case ('condition'); self%condition = values(1)
    case ('estimated_error'); self%estimated_error = values(1)
    case ('device'); self%on_gpu = values(1) > 0
    case ('loss'); self%loss = values(1)
    case ('mean_squared_errors'); self%mean_squared_errors = values
    case ('losses'); self%losses = values
    case ('stop_reason'); self%stop_reason = int(values(1))
    case ('rows'); self%rows = int(values(1), c_int64_t)
    case ('rows_of_weight_zero'); self%rows_of_weight_zero = int(values(1), c_int64_t)
    case ('df_residual'); self%df_residual = values(1)
    case ('df_test'); self%df_test = values(1)
    case ('mean_weight'); self%mean_weight = values(1)
    case ('has_constant'); self%has_constant = values(1) > 0
    case ('reasons'); self%reasons = int(values(1))
    case ('residual_squares'); self%residual_squares = values
    case ('noise_variance'); self%noise_variance = values
    case ('residual_std'); self%residual_std = values
    case ('log_likelihood'); self%log_likelihood = values
    case ('aic'); self%aic = values
    case ('bic'); self%bic = values
    case ('r_squared'); self%r_squared = values
    case ('adjusted_r_squared'); self%adjusted_r_squared = values
    case ('f_statistic'); self%f_statistic = values
    case ('f_p_value'); self%f_p_value = values
    case ('variance_inflation'); self%variance_inflation = values
    case ('durbin_watson'); if (size(values) > 0) self%durbin_watson = values
    case ('lags'); self%lags = int(values(1), c_int64_t)
    case ('cluster_counts'); self%cluster_counts = int(values, c_int64_t)
    case ('std_errors.coefficients', 'std_errors.intercepts'); call set_terms(self%std_errors)
    case ('t_values.coefficients', 't_values.intercepts'); call set_terms(self%t_values)
    case ('p_values.coefficients', 'p_values.intercepts'); call set_terms(self%p_values)
    case ('lower.coefficients', 'lower.intercepts'); call set_terms(self%lower)
    case ('upper.coefficients', 'upper.intercepts'); call set_terms(self%upper)
    case ('within_r_squared'); if (size(values) > 0) self%within_r_squared = values
    case ('singletons'); self%singletons = int(values(1), c_int64_t)
    case ('penalties'); self%penalties = values
    case ('chosen'); self%chosen = values
    case ('scores'); if (size(values) > 0) call set_matrix(self%scores, values, k, p)
    case ('at_edge'); self%at_edge = values(1) > 0
    case ('fold_scores'); if (size(values) > 0) call set_cube(self%fold_scores, values, k, p, size(values) / (k * p))
    case ('fold_variances'); if (size(values) > 0) call set_matrix(self%fold_variances, values, k, size(values) / k)
    case ('path.coefficients'); if (size(values) > 0) call set_cube(self%path_coefficients, values, d, k, p)
    case ('path.intercepts'); if (size(values) > 0) call set_matrix(self%path_intercepts, values, k, p)
    case ('penalty'); self%penalty = values(1)
    case ('l1_ratio'); self%l1_ratio = values(1)
    case ('penalty_1se'); self%penalty_1se = values(1)
    case ('steps'); self%steps = int(values(1), c_int64_t)
    case ('duality_gaps'); self%duality_gaps = values
    case ('path_gaps'); if (size(values) > 0) call set_matrix(self%path_gaps, values, k, p)
    case ('score_errors'); if (size(values) > 0) call set_matrix(self%score_errors, values, k, p)
    case ('model_1se.coefficients', 'model_1se.intercepts'); if (size(values) > 0) call set_terms(self%model_1se)
    end select
  contains
    subroutine set_terms(terms)
      type(linreg_terms), allocatable, intent(inout) :: terms
      if (.not. allocated(terms)) allocate (terms)
      if (index(name, '.intercepts') > 0) then
        terms%intercepts = values
      else
        call set_matrix(terms%coefficients, values, d, k)
      end if
    end subroutine
  end subroutine

  !> Likewise for the fits of so many groups or windows.
  subroutine set_group_member(self, name, values, d, k, count)
    type(linreg_group_fits), intent(inout) :: self
    character(*), intent(in) :: name
    real(c_double), intent(in), contiguous :: values(:)
    integer, intent(in) :: d, k, count
    if (size(values, kind=c_int64_t) == 0 .and. name /= 'coefficients') return
    select case (name)
    case ('coefficients'); call set_cube(self%coefficients, values, d, k, count)
    case ('intercepts'); call set_matrix(self%intercepts, values, k, count)
    case ('ranks'); self%ranks = int(values)
    case ('statuses'); self%statuses = int(values)
    case ('rows'); self%rows = int(values, c_int64_t)
    case ('std_errors'); call set_cube(self%std_errors, values, d, k, count)
    case ('intercept_std_errors'); call set_matrix(self%intercept_std_errors, values, k, count)
    case ('r_squared'); call set_matrix(self%r_squared, values, k, count)
    case ('reasons'); self%reasons = int(values)
    end select
  end subroutine

  !> From the three lists of the C API, whose columns count from 0.
  subroutine set_dependencies(self, columns, sizes, exact)
    type(members), intent(inout) :: self
    real(c_double), intent(in) :: columns(:), sizes(:), exact(:)
    integer :: i, before
    allocate (self%dependencies(size(sizes)))
    before = 0
    do i = 1, size(sizes)
      self%dependencies(i)%columns = int(columns(before + 1:before + int(sizes(i)))) + 1
      self%dependencies(i)%exact = exact(i) > 0
      before = before + int(sizes(i))
    end do
  end subroutine

  !> From the handle of a result that absorbed so many categories.
  integer(c_int) function set_effects(self, handle, count) result(status)
    type(members), intent(inout) :: self
    type(c_ptr), intent(in) :: handle
    integer(c_int64_t), intent(in) :: count
    type(linreg_model) :: model
    type(c_effects) :: held(count)
    integer(c_int64_t), pointer :: levels(:)
    real(c_double), pointer :: values(:, :)
    integer(c_int64_t) :: c
    status = c_get_absorbed_model(handle, model, held, count)
    if (status /= linreg_ok) return
    allocate (self%effects(count))
    do c = 1, count
      call c_f_pointer(held(c)%levels, levels, [held(c)%count])
      call c_f_pointer(held(c)%values, values, [held(c)%count, model%targets])
      self%effects(c)%levels = levels
      self%effects(c)%values = values
    end do
  end function

  subroutine set_matrix(member, values, rows, cols)
    real(c_double), allocatable, intent(out) :: member(:, :)
    integer, intent(in) :: rows, cols
    real(c_double), intent(in) :: values(rows, cols)
    member = values
  end subroutine

  subroutine set_cube(member, values, rows, cols, planes)
    real(c_double), allocatable, intent(out) :: member(:, :, :)
    integer, intent(in) :: rows, cols, planes
    real(c_double), intent(in) :: values(rows, cols, planes)
    member = values
  end subroutine
end module
