!> The queued calls, which read their model from the program's arrays and leave their results there.
!>
!> `stat` gets what the host can see. Bad values set `status`, an integer of 32 bits in the memory that holds X.
module linreg_queued
  use linreg_c
  use linreg_errors
  use linreg_arrays
  use linreg_option_types
  use linreg_arguments
  implicit none
  private
  public :: linreg_queued_gradient, linreg_queued_predict, linreg_queued_check, model_view, status_address

  type, public, bind(c) :: c_model_view
    type(linreg_view) :: coefficients, intercepts
  end type

  type, bind(c) :: c_gradient_output
    type(linreg_view) :: coefficients, intercepts, mean_squared_errors, loss
  end type

  interface
    integer(c_int) function c_queued_gradient(x, y, model, out, status, options) bind(c, name='linreg_queued_gradient')
      import
      type(linreg_view), value :: x, y
      type(c_model_view), value :: model
      type(c_gradient_output), value :: out
      type(c_ptr), value :: status
      type(c_options), intent(in) :: options
    end function
    integer(c_int) function c_queued_predict(x, model, out, status, device) bind(c, name='linreg_queued_predict')
      import
      type(linreg_view), value :: x, out
      type(c_model_view), value :: model
      type(c_ptr), value :: status, device
    end function
    integer(c_int) function c_queued_check(status) bind(c, name='linreg_queued_check')
      import
      integer(c_int32_t), value :: status
    end function
  end interface

contains

  subroutine linreg_queued_gradient(x, y, coefficients, intercepts, gradient, intercept_gradient, status, options, &
                                    weights, stat, mask, feature_dim, mean_squared_errors, loss)
    type(*), intent(in), target :: x(..), y(..), coefficients(..)
    type(*), intent(in), target, optional :: intercepts(..), weights(..), mask(..)
    type(*), target :: gradient(..)
    type(*), target, optional :: intercept_gradient(..), status(..), mean_squared_errors(..), loss(..)
    type(linreg_options), intent(in), optional :: options
    class(*), intent(inout), optional :: stat
    class(*), intent(in), optional :: feature_dim
    type(arguments), target :: given
    type(c_model_view) :: model
    type(c_gradient_output) :: out
    type(c_ptr) :: address
    call gather(given, options, x, y, weights, mask, feature_dim)
    call place_rows(given)
    address = status_address(given, the_x, status)
    out = c_gradient_output(view_if(gradient), view_if(intercept_gradient), view_if(mean_squared_errors), view_if(loss))
    model = model_view(coefficients, intercepts)
    if (given%status == linreg_ok) given%status = &
      c_queued_gradient(given%views(the_x), given%views(the_y), model, out, address, given%options)
    call check(given%status, stat)
  end subroutine

  subroutine linreg_queued_predict(x, coefficients, intercepts, out, status, options, stat, feature_dim)
    type(*), intent(in), target :: x(..), coefficients(..)
    type(*), intent(in), target, optional :: intercepts(..)
    type(*), target :: out(..)
    type(*), target, optional :: status(..)
    type(linreg_options), intent(in), optional :: options
    class(*), intent(inout), optional :: stat
    class(*), intent(in), optional :: feature_dim
    type(arguments), target :: given
    type(c_ptr) :: address
    call gather(given, options, x, feature_dim=feature_dim, out=out, takes_weights=.false.)
    address = status_address(given, the_x, status)
    do while (next_slab(given))
      given%status = c_queued_predict(given%views(the_x), model_view(coefficients, intercepts), given%views(the_out), &
                                      address, given%options%device)
    end do
    call check(given%status, stat)
  end subroutine

  !> Ends as a waiting call would have, for the value of a status that is now on the host.
  subroutine linreg_queued_check(status, stat)
    class(*), intent(in) :: status
    class(*), intent(inout), optional :: stat
    call check(c_queued_check(int(to_integer(status, 'status'), c_int32_t)), stat)
  end subroutine

  type(linreg_view) function view_if(array) result(view)
    type(*), intent(in), target, optional :: array(..)
    view = linreg_view()
    if (present(array)) view = linreg_view_of(array)
  end function

  type(c_model_view) function model_view(coefficients, intercepts)
    type(*), intent(in), target :: coefficients(..)
    type(*), intent(in), target, optional :: intercepts(..)
    model_view = c_model_view(view_if(coefficients), view_if(intercepts))
  end function

  !> Null if there is no status. It must lie in the same memory as the field `beside`.
  type(c_ptr) function status_address(given, beside, status) result(address)
    type(arguments), intent(inout) :: given
    integer, intent(in) :: beside
    type(*), intent(in), target, optional :: status(..)
    type(layout) :: found
    address = c_null_ptr
    if (.not. present(status) .or. given%status /= linreg_ok) return
    found = layout_of(status)
    if (found%type /= integer_type .or. found%element_size /= 4 .or. product(found%extents(:found%rank)) /= 1) then
      given%status = refuse('`status` must be one integer(int32)')
    else if (found%memory /= given%fields(beside)%array%memory) then
      given%status = refuse('`status` must lie in the same memory as the data')
    else
      address = found%data
    end if
  end function
end module
