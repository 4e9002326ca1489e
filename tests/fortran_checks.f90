!> Assertions for the Fortran tests. Each stops the program and names what failed.
module fortran_checks
  use linreg
  implicit none
  private
  public :: expect, expect_close, expect_refusal, expect_line, expect_same_model, expect_message, noise

  !> The problems are small and well-conditioned, so two ways to the same answer differ by a few roundings of f64.
  real(c_double), parameter :: tolerance = 1d-11

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine expect_close(got, wanted, what)
    real(c_double), intent(in) :: got(:), wanted(:)
    character(*), intent(in) :: what
    call expect(size(got) == size(wanted), what//': wrong size')
    if (all(abs(got - wanted) <= tolerance * (1 + abs(wanted)))) return
    print *, 'got', got, 'wanted', wanted
    error stop what
  end subroutine

  subroutine expect_line(fit, slope, intercept, what)
    type(linreg_result), intent(in) :: fit
    real(c_double), intent(in) :: slope, intercept
    character(*), intent(in) :: what
    call expect_close([fit%value('coefficients'), fit%value('intercepts')], [slope, intercept], what)
  end subroutine

  subroutine expect_refusal(stat, words)
    integer, intent(in) :: stat
    character(*), intent(in) :: words
    call expect(stat == linreg_invalid_argument, 'not refused: '//words)
    call expect_message(words)
  end subroutine

  subroutine expect_message(words)
    character(*), intent(in) :: words
    call expect(index(linreg_message(), words) > 0, 'wanted "'//words//'", got "'//linreg_message()//'"')
  end subroutine

  subroutine expect_same_model(got, wanted, what)
    type(linreg_result), intent(in) :: got, wanted
    character(*), intent(in) :: what
    call expect(all(shape(got%coefficients) == shape(wanted%coefficients)), what//': wrong shape')
    call expect_close([got%coefficients, got%intercepts], [wanted%coefficients, wanted%intercepts], what)
  end subroutine

  !> Values in [-1, 1] with no pattern that a line would fit.
  function noise(count, seed)
    integer, intent(in) :: count, seed
    real(c_double) :: noise(count)
    integer :: i
    noise = [(sin(1d0 * (i + seed)**2), i=1, count)]
  end function
end module
