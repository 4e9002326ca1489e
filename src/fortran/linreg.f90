!> linreg for Fortran. Each routine is its namesake in linreg.h.
!>
!> Data is a real array of either precision, any section of one, or a `linreg_device_array`. Results count columns from 0, as
!> messages do. Without `stat`, a failure stops the program with its message; with it, `linreg_message()` has that.
module linreg
  use linreg_c
  use linreg_arrays
  implicit none
  public
  private :: any_view, model_of, sized, sized_descent, sized_summary, sized_ridge, sized_group, check, keep

  !> A call replaces what a result held. Copies share it, so free only one.
  type :: linreg_result
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure :: view => result_view, values => result_values, value => result_value, table => result_table
    procedure :: labels => result_labels, free => result_free
  end type

  type :: linreg_accumulator
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure :: create => accumulator_create, add => accumulator_add, merge => accumulator_merge
    procedure :: merge_across => accumulator_merge_across, decay => accumulator_decay, reset => accumulator_reset
    procedure :: solve => accumulator_solve, summarize => accumulator_summarize, rows => accumulator_rows
    procedure :: save => accumulator_save, load => accumulator_load, free => accumulator_free
  end type

contains

  function linreg_message() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(c_last_error(), letters, [c_strlen(c_last_error())])
    allocate (character(size(letters)) :: message)
    message = transfer(letters, message)
  end function

  subroutine check(status, stat)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    character(:), allocatable :: message
    if (present(stat)) stat = status
    if (present(stat) .or. status == linreg_ok) return
    message = 'linreg: '//linreg_message()
    error stop message
  end subroutine

  subroutine keep(status, fresh, result, stat)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: fresh
    type(linreg_result), intent(inout) :: result
    integer, intent(out), optional :: stat
    call check(status, stat)
    if (status /= linreg_ok) return
    call result%free()
    result%handle = fresh
  end subroutine

  !> Anything else gets an unknown type, which the library reports.
  type(linreg_view) function any_view(array) result(view)
    class(*), intent(in), target :: array(..)
    view%type = -1
    select rank (array)
    rank (0)
      select type (array)
      type is (linreg_array)
        view = array%view
      end select
    rank (1)
      select type (array)
      type is (real(c_float))
        view = linreg_view_of(array)
      type is (real(c_double))
        view = linreg_view_of(array)
      end select
    rank (2)
      select type (array)
      type is (real(c_float))
        view = linreg_view_of(array)
      type is (real(c_double))
        view = linreg_view_of(array)
      end select
    end select
  end function

  !> `coefficients` is (d) or (d, k).
  type(linreg_model) function model_of(coefficients, intercepts) result(model)
    real(c_double), intent(in), target, contiguous :: coefficients(..), intercepts(:)
    model = linreg_model(c_null_ptr, c_null_ptr, 0, size(intercepts))
    if (size(coefficients) == 0 .or. size(intercepts) == 0) return
    if (mod(size(coefficients), size(intercepts)) /= 0) return
    model = linreg_model(c_loc(coefficients), c_loc(intercepts), &
                         size(coefficients) / size(intercepts), size(intercepts))
  end function

  type(linreg_options) function sized(given, weights) result(options)
    type(linreg_options), intent(in), optional :: given
    class(*), intent(in), target, optional :: weights(..)
    if (present(given)) options = given
    if (present(weights)) options%weights = any_view(weights)
    options%size = c_sizeof(options)
  end function

  type(linreg_descent_options) function sized_descent(given) result(options)
    type(linreg_descent_options), intent(in), optional :: given
    if (present(given)) options = given
    options%size = c_sizeof(options)
  end function

  type(linreg_summary_options) function sized_summary(given) result(options)
    type(linreg_summary_options), intent(in), optional :: given
    if (present(given)) options = given
    options%size = c_sizeof(options)
  end function

  type(linreg_ridge_options) function sized_ridge(given) result(options)
    type(linreg_ridge_options), intent(in), optional :: given
    if (present(given)) options = given
    options%size = c_sizeof(options)
  end function

  type(linreg_group_options) function sized_group(given) result(options)
    type(linreg_group_options), intent(in), optional :: given
    if (present(given)) options = given
    options%size = c_sizeof(options)
  end function

  !> A handle for `linreg_options%device`. Free it with `c_device_free`.
  type(c_ptr) function linreg_cpu(threads, stat) result(device)
    integer, intent(in) :: threads
    integer, intent(out), optional :: stat
    device = c_null_ptr
    call check(c_device_cpu(threads, device), stat)
  end function

  type(c_ptr) function linreg_cuda(index, stream, memory_limit, stat) result(device)
    integer, intent(in) :: index
    type(c_ptr), intent(in), optional :: stream
    integer(c_size_t), intent(in), optional :: memory_limit
    integer, intent(out), optional :: stat
    type(c_ptr) :: queue
    integer(c_size_t) :: limit
    queue = c_null_ptr
    if (present(stream)) queue = stream
    limit = 0
    if (present(memory_limit)) limit = memory_limit
    device = c_null_ptr
    call check(c_device_cuda(index, queue, limit, device), stat)
  end function

  subroutine linreg_fit(x, y, result, options, weights, stat)
    class(*), intent(in), target :: x(..), y(..)
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_fit(any_view(x), any_view(y), sized(options, weights), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine linreg_gradient(x, y, coefficients, intercepts, result, options, weights, stat)
    class(*), intent(in), target :: x(..), y(..)
    real(c_double), intent(in), target, contiguous :: coefficients(..), intercepts(:)
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_gradient(any_view(x), any_view(y), model_of(coefficients, intercepts), sized(options, weights), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine linreg_descend(x, y, result, options, descent, weights, stat)
    class(*), intent(in), target :: x(..), y(..)
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    type(linreg_descent_options), intent(in), optional :: descent
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_descend(any_view(x), any_view(y), sized(options, weights), sized_descent(descent), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine linreg_summarize(x, y, result, options, summary, weights, stat)
    class(*), intent(in), target :: x(..), y(..)
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    type(linreg_summary_options), intent(in), optional :: summary
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_summarize(any_view(x), any_view(y), sized(options, weights), sized_summary(summary), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine linreg_fit_ridge(x, y, result, options, ridge, weights, stat)
    class(*), intent(in), target :: x(..), y(..)
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    type(linreg_ridge_options), intent(in), optional :: ridge
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_fit_ridge(any_view(x), any_view(y), sized(options, weights), sized_ridge(ridge), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine linreg_fit_groups(x, y, result, options, groups, weights, stat)
    class(*), intent(in), target :: x(..), y(..)
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    type(linreg_group_options), intent(in), optional :: groups
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_fit_groups(any_view(x), any_view(y), sized(options, weights), sized_group(groups), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine linreg_predict(x, coefficients, intercepts, out, options, stat)
    class(*), intent(in), target :: x(..)
    real(c_double), intent(in), target, contiguous :: coefficients(..), intercepts(:)
    class(*), target :: out(..)
    type(linreg_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    type(linreg_options) :: given
    given = sized(options)
    call check(c_predict(any_view(x), model_of(coefficients, intercepts), any_view(out), given%device), stat)
  end subroutine

  subroutine linreg_intervals(x, summary, kind, confidence, out, options, stat)
    class(*), intent(in), target :: x(..)
    type(linreg_result), intent(in) :: summary
    integer(c_int), intent(in) :: kind
    real(c_double), intent(in) :: confidence
    class(*), target :: out(..)
    type(linreg_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    type(linreg_options) :: given
    given = sized(options)
    call check(c_intervals(any_view(x), summary%handle, kind, confidence, any_view(out), given%device), stat)
  end subroutine

  subroutine linreg_diagnose(x, y, summary, out, options, weights, stat)
    class(*), intent(in), target :: x(..), y(..)
    type(linreg_result), intent(in) :: summary
    class(*), target :: out(..)
    type(linreg_options), intent(in), optional :: options
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    call check(c_diagnose(any_view(x), any_view(y), summary%handle, any_view(out), sized(options, weights)), stat)
  end subroutine

  !> `target` counts from 0.
  subroutine linreg_covariance(summary, target, out, stat)
    type(linreg_result), intent(in) :: summary
    integer, intent(in) :: target
    real(c_double), intent(inout), contiguous :: out(:, :)
    integer, intent(out), optional :: stat
    call check(c_covariance(summary%handle, int(target, c_int64_t), out, size(out, kind=c_int64_t)), stat)
  end subroutine

  !> A member by its name, where it lies.
  type(linreg_view) function result_view(self, name) result(view)
    class(linreg_result), intent(in) :: self
    character(*), intent(in) :: name
    call check(c_get(self%handle, trim(name)//c_null_char, view))
  end function

  !> A copy of a member on the host, with a column for each group.
  function result_table(self, name) result(table)
    class(linreg_result), intent(in) :: self
    character(*), intent(in) :: name
    real(c_double), allocatable :: table(:, :)
    real(c_double), pointer :: flat(:)
    type(linreg_view) :: view
    integer(c_int64_t) :: i
    view = self%view(name)
    if (view%memory /= linreg_host) error stop 'linreg: the result is on the device: use its views'
    allocate (table(view%cols, view%rows))
    if (size(table) == 0) return
    call c_f_pointer(view%data, flat, [(view%rows - 1) * view%row_stride + view%cols])
    do i = 0, view%rows - 1
      table(:, i + 1) = flat(i * view%row_stride + 1:i * view%row_stride + view%cols)
    end do
  end function

  function result_values(self, name) result(values)
    class(linreg_result), intent(in) :: self
    character(*), intent(in) :: name
    real(c_double), allocatable :: values(:)
    values = [self%table(name)]
  end function

  real(c_double) function result_value(self, name) result(value)
    class(linreg_result), intent(in) :: self
    character(*), intent(in) :: name
    associate (values => self%values(name))
      if (size(values) /= 1) error stop 'linreg: that member is not one number: use `values`'
      value = values(1)
    end associate
  end function

  function result_labels(self) result(values)
    class(linreg_result), intent(in) :: self
    integer(c_int64_t), allocatable :: values(:)
    integer(c_int64_t), pointer :: held(:)
    type(linreg_labels) :: labels
    call check(c_get_labels(self%handle, labels))
    call c_f_pointer(labels%data, held, [labels%count])
    values = held
  end function

  subroutine result_free(self)
    class(linreg_result), intent(inout) :: self
    call c_result_free(self%handle)
    self%handle = c_null_ptr
  end subroutine

  subroutine accumulator_create(self, features, targets, stat)
    class(linreg_accumulator), intent(inout) :: self
    integer, intent(in) :: features, targets
    integer, intent(out), optional :: stat
    type(c_ptr) :: old
    old = self%handle
    call check(c_accumulator_create(int(features, c_int64_t), int(targets, c_int64_t), self%handle), stat)
    if (.not. c_associated(old, self%handle)) call c_accumulator_free(old)
  end subroutine

  subroutine accumulator_add(self, x, y, options, weights, stat)
    class(linreg_accumulator), intent(inout) :: self
    class(*), intent(in), target :: x(..), y(..)
    type(linreg_options), intent(in), optional :: options
    class(*), intent(in), target, optional :: weights(..)
    integer, intent(out), optional :: stat
    call check(c_accumulator_add(self%handle, any_view(x), any_view(y), sized(options, weights)), stat)
  end subroutine

  subroutine accumulator_merge(self, other, stat)
    class(linreg_accumulator), intent(inout) :: self
    type(linreg_accumulator), intent(in) :: other
    integer, intent(out), optional :: stat
    call check(c_accumulator_merge(self%handle, other%handle), stat)
  end subroutine

  subroutine accumulator_merge_across(self, team, stat)
    class(linreg_accumulator), intent(inout) :: self
    type(c_ptr), intent(in) :: team
    integer, intent(out), optional :: stat
    call check(c_accumulator_merge_across(self%handle, team), stat)
  end subroutine

  subroutine accumulator_decay(self, factor, stat)
    class(linreg_accumulator), intent(inout) :: self
    real(c_double), intent(in) :: factor
    integer, intent(out), optional :: stat
    call check(c_accumulator_decay(self%handle, factor), stat)
  end subroutine

  subroutine accumulator_reset(self, stat)
    class(linreg_accumulator), intent(inout) :: self
    integer, intent(out), optional :: stat
    call check(c_accumulator_reset(self%handle), stat)
  end subroutine

  subroutine accumulator_solve(self, result, options, stat)
    class(linreg_accumulator), intent(in) :: self
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_accumulator_solve(self%handle, sized(options), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine accumulator_summarize(self, result, options, summary, stat)
    class(linreg_accumulator), intent(in) :: self
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    type(linreg_summary_options), intent(in), optional :: summary
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_accumulator_summarize(self%handle, sized(options), sized_summary(summary), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  subroutine linreg_accumulator_fit_ridge(folds, result, options, ridge, stat)
    type(linreg_accumulator), intent(in) :: folds(:)
    type(linreg_result), intent(inout) :: result
    type(linreg_options), intent(in), optional :: options
    type(linreg_ridge_options), intent(in), optional :: ridge
    integer, intent(out), optional :: stat
    type(c_ptr) :: fresh
    integer(c_int) :: status
    status = c_accumulator_fit_ridge(folds%handle, size(folds, kind=c_int64_t), &
                        sized(options), sized_ridge(ridge), fresh)
    call keep(status, fresh, result, stat)
  end subroutine

  integer(c_int64_t) function accumulator_rows(self) result(rows)
    class(linreg_accumulator), intent(in) :: self
    integer(c_int64_t) :: features, targets
    real(c_double) :: weight
    call check(c_accumulator_size(self%handle, features, targets, rows, weight))
  end function

  subroutine accumulator_save(self, bytes, stat)
    class(linreg_accumulator), intent(in) :: self
    integer(c_int8_t), allocatable, target, intent(out) :: bytes(:)
    integer, intent(out), optional :: stat
    integer(c_size_t) :: count
    integer(c_int) :: status
    count = 0
    status = c_accumulator_save(self%handle, c_null_ptr, count)
    allocate (bytes(count))
    if (status == linreg_ok) status = c_accumulator_save(self%handle, c_loc(bytes), count)
    call check(status, stat)
  end subroutine

  subroutine accumulator_load(self, bytes, stat)
    class(linreg_accumulator), intent(inout) :: self
    integer(c_int8_t), intent(in), target, contiguous :: bytes(:)
    integer, intent(out), optional :: stat
    type(c_ptr) :: old, start
    old = self%handle
    start = c_null_ptr
    if (size(bytes) > 0) start = c_loc(bytes)
    call check(c_accumulator_load(start, size(bytes, kind=c_size_t), self%handle), stat)
    if (.not. c_associated(old, self%handle)) call c_accumulator_free(old)
  end subroutine

  subroutine accumulator_free(self)
    class(linreg_accumulator), intent(inout) :: self
    call c_accumulator_free(self%handle)
    self%handle = c_null_ptr
  end subroutine
end module
