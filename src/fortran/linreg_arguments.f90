!> Turns the optional arguments of a Fortran call into the structs of the C API, and its status into `stat`.
module linreg_arguments
  use linreg_c
  use linreg_arrays
  implicit none
  private
  public :: linreg_message, check, c_string, gather_options, model_of

  !> The structs for one call, with the copies that they point to. A variable of this type needs TARGET.
  type, public :: call_options
    integer(c_int) :: status = linreg_ok
    type(linreg_options) :: options
    type(linreg_descent_options) :: descent
    type(linreg_summary_options) :: summary
    type(linreg_ridge_options) :: ridge
    type(linreg_group_options) :: groups
    real(c_double), allocatable :: weights(:)
    integer(c_int64_t), allocatable :: clusters(:), fold_labels(:), labels(:), offsets(:)
  end type

contains

  !> It is no function, because gfortran keeps the length of such a function's result where all threads share it.
  subroutine c_string(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(address, letters, [c_strlen(address)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end subroutine

  !> The message of this thread's last failure.
  function linreg_message() result(message)
    character(:), allocatable :: message
    call c_string(c_last_error(), message)
  end function

  subroutine check(status, stat)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    character(:), allocatable :: message
    if (present(stat)) stat = status
    if (present(stat) .or. status == linreg_ok) return
    call c_string(c_last_error(), message)
    message = 'linreg: '//message
    error stop message
  end subroutine

  subroutine gather_options(given, options, weights, descent, summary, ridge, groups)
    type(call_options), intent(out), target :: given
    type(linreg_options), intent(in), optional :: options
    type(*), intent(in), target, optional :: weights(..)
    type(linreg_descent_options), intent(in), optional :: descent
    type(linreg_summary_options), intent(in), optional :: summary
    type(linreg_ridge_options), intent(in), optional :: ridge
    type(linreg_group_options), intent(in), optional :: groups
    if (present(options)) given%options = options
    if (present(descent)) given%descent = descent
    if (present(summary)) given%summary = summary
    if (present(ridge)) given%ridge = ridge
    if (present(groups)) given%groups = groups
    given%options%size = c_sizeof(given%options)
    given%descent%size = c_sizeof(given%descent)
    given%summary%size = c_sizeof(given%summary)
    given%ridge%size = c_sizeof(given%ridge)
    given%groups%size = c_sizeof(given%groups)
    call make_contiguous(given%summary%clusters, given%clusters)
    call make_contiguous(given%ridge%fold_labels, given%fold_labels)
    call make_contiguous(given%groups%labels, given%labels)
    call make_contiguous(given%groups%offsets, given%offsets)
    if (.not. present(weights)) return
    if (has_weights(given%options)) then
      given%status = c_refuse('the weights are given twice: as `weights` and in the options'//c_null_char)
    end if
    call view_as_column(weights, given%options%weights, given%weights)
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
