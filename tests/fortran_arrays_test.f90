module callbacks
  use, intrinsic :: iso_c_binding
  implicit none
  integer, parameter :: table_rows = 48

contains

  !> After the first epoch, it scales the column that `context` points to.
  integer(c_int) function shrink_once(epoch, loss, model, context) bind(c) result(halt)
    integer(c_int64_t), value :: epoch
    real(c_double), value :: loss
    type(c_ptr), value :: model, context
    real(c_double), pointer :: column(:)
    call c_f_pointer(context, column, [table_rows])
    if (epoch == 1) column = 0.9d0 * column
    halt = 0
  end function
end module

!> Every way to name part of an array gives the same answer as a plain array of those values.
program fortran_arrays_test
  use linreg
  use fortran_checks
  use callbacks
  implicit none
  integer, parameter :: n = table_rows / 2
  type :: cell
    real(c_float) :: single
    real(c_double) :: a, weight, c
    integer(c_int64_t) :: group
    logical :: inside
  end type
  type(cell), target :: cells(n), grid(n, 2)
  real(c_double), target :: a(n), c(n), weight(n)
  integer(c_int64_t), target :: group(n)
  type(linreg_result) :: got, wanted
  integer :: i

  a = [(i, i=1, n)]
  c = 3 * a + noise(n, 0)
  weight = 2 + noise(n, 50)
  group = [(mod(i, 3), i=1, n)]
  cells = [(cell(real(i), a(i), weight(i), c(i), group(i), i > 4), i=1, n)]
  grid(:, 1) = cells
  grid(:, 2) = cells(n:1:-1)
  grid(:, 2)%a = noise(n, 100)

  call components_are_read()
  call complex_parts_are_read_and_written()
  call pointers_to_components_are_read_and_written()
  call outputs_leave_other_components_alone()
  call views_and_labels_point_at_the_component()
  call every_routine_reads_components()
  call sections_are_not_copied()

contains

  subroutine same(what)
    character(*), intent(in) :: what
    call expect_close(got%values('coefficients'), wanted%values('coefficients'), what)
    call expect_close(got%values('intercepts'), wanted%values('intercepts'), what)
  end subroutine

  subroutine components_are_read()
    class(cell), allocatable :: polymorphic(:)
    call linreg_fit(a, c, wanted, weights=weight)
    call linreg_fit(cells%a, cells%c, got, weights=cells%weight)
    call same('components')
    call linreg_fit(cells%single, cells%c, got, weights=cells%weight)
    call same('a component of single precision')
    allocate (polymorphic, source=cells)
    call linreg_fit(polymorphic%a, polymorphic%c, got, weights=polymorphic%weight)
    call same('components of a polymorphic array')
    call linreg_fit(a(n:5:-2), c(n:5:-2), wanted)
    call linreg_fit(cells(n:1:-2)%a, cells(n:1:-2)%c, got, weights=cells(n:1:-2)%inside)
    call same('components of a section')
    call linreg_fit(reshape([a, noise(n, 100)], [n, 2]), reshape([c, c(n:1:-1)], [n, 2]), wanted)
    call linreg_fit(grid%a, grid%c, got)
    call same('components of rank 2')
  end subroutine

  subroutine complex_parts_are_read_and_written()
    complex(c_double) :: z(n)
    z = cmplx(a, 3 * a + 1, c_double)
    call linreg_fit(z%re, z%im, got, weights=z%re)
    call expect_line(got, 3d0, 1d0, 'parts of a complex array')
    call linreg_predict(z%re, [2d0], [5d0], z%im)
    call expect_close([real(z), aimag(z)], [a, 2 * a + 5], 'predictions into z%im')
  end subroutine

  subroutine point(to, from, written)
    type(cell), target :: from(:)
    real(c_double), pointer :: to(:), written(:)
    to => from%a
    written => from%c
  end subroutine

  subroutine pointers_to_components_are_read_and_written()
    real(c_double), pointer :: x(:), y(:), p(:), q(:)
    type(cell), target :: copy(n)
    call linreg_fit(a, c, wanted, weights=a)
    x => cells%a
    y => cells%c
    call linreg_fit(x, y, got, weights=x)
    call same('pointers')
    call linreg_fit(a(3::2), c(3::2), wanted)
    call linreg_fit(x(3::2), y(3::2), got)
    call same('sections of pointers')
    associate (u => cells(3::2)%a, v => cells(3::2)%c)
      call linreg_fit(u, v, got)
    end associate
    call same('associate names')
    copy = cells
    call point(p, copy, q)
    call linreg_fit(a, c, wanted, weights=a)
    call linreg_fit(p, q, got, weights=p)
    call same('pointers that another procedure set')
    call linreg_predict(p, [2d0], [5d0], q)
    call expect_close([copy%a, copy%weight, copy%c], [a, weight, 2 * a + 5], 'predictions through a pointer')
  end subroutine

  subroutine outputs_leave_other_components_alone()
    type(cell) :: out(n, 2), square(2, 2)
    real(c_double) :: plain(n, 2), spread(2, 2)
    out = grid
    call linreg_predict(out(:, 1)%a, [2d0], [5d0], out(:, 1)%c)
    call linreg_predict(out(:, 1)%a, [2d0], [5d0], out(:, 2)%single)
    call expect_close([out(:, 1)%c, 1d0 * out(:, 2)%single], [2 * a + 5, 2 * a + 5], 'predictions')
    call linreg_predict(a, cells(2:3)%a, cells(4:5)%a, out%c)
    call expect_close([out%c], [2 * a + 4, 3 * a + 5], 'a model in components')
    call linreg_summarize(a, c, wanted, weights=weight)
    call linreg_intervals(a, wanted, linreg_confidence, 0.9d0, plain)
    call linreg_intervals(cells%a, wanted, linreg_confidence, 0.9d0, out%c)
    call expect_close([out%c], [plain], 'intervals')
    call linreg_diagnose(a, c, wanted, plain, weights=weight)
    call linreg_diagnose(cells%a, cells%c, wanted, out%c, weights=cells%weight)
    call expect_close([out%c], [plain], 'diagnostics')
    call expect_close([out%a, out%weight], [grid%a, grid%weight], 'the other components')
    call expect(all(out%group == grid%group .and. (out%inside .eqv. grid%inside)), 'the components that are not real')
    call linreg_covariance(wanted, 0, spread)
    square = grid(1:2, :)
    call linreg_covariance(wanted, 0, square%c)
    call expect_close([square%c, square%a], [spread, grid(1:2, :)%a], 'the covariance')
  end subroutine

  subroutine views_and_labels_point_at_the_component()
    type(linreg_options) :: options
    type(linreg_array) :: x
    type(c_ptr) :: first
    type(linreg_group_options) :: groups
    options%weights = linreg_view_of(cells%weight)
    x = linreg_array(linreg_view_of(cells%a))
    first = c_loc(cells(1)%a)
    call expect(c_associated(x%view%data, first), 'the address of a view')
    call linreg_fit(a, c, wanted, weights=weight)
    call linreg_fit(x, c, got, options)
    call same('views of components')
    call linreg_fit(a, linreg_array(linreg_view_of(cells%c)), got, weights=linreg_array(options%weights))
    call same('weights as a linreg_array')
    groups%labels = linreg_labels_of(cells%group)
    call linreg_fit_groups(a, c, wanted, groups=linreg_group_options(labels=linreg_labels_of(group)))
    call linreg_fit_groups(cells%a, cells%c, got, groups=groups)
    call same('labels in a component')
    call expect(all(got%labels() == [0, 1, 2]), 'the labels of the groups')
    groups%labels = linreg_labels_of(group(n:1:-1))
    call linreg_fit_groups(a(n:1:-1), c(n:1:-1), got, groups=groups)
    call same('labels in a section')
    call linreg_summarize(a, c, wanted, &
                          summary=linreg_summary_options(covariance=linreg_cluster, clusters=linreg_labels_of(group)))
    call linreg_summarize(cells%a, cells%c, got, summary=linreg_summary_options(covariance=linreg_cluster, &
                                                                                clusters=linreg_labels_of(cells%group)))
    call expect_close(got%values('std_errors.coefficients'), wanted%values('std_errors.coefficients'), 'clusters')
    call linreg_fit_ridge(a, c, wanted, &
                          ridge=linreg_ridge_options(validation=linreg_k_fold, fold_labels=linreg_labels_of(group)))
    call linreg_fit_ridge(cells%a, cells%c, got, ridge= &
                          linreg_ridge_options(validation=linreg_k_fold, fold_labels=linreg_labels_of(cells%group)))
    call expect_close(got%values('scores'), wanted%values('scores'), 'folds')
  end subroutine

  subroutine every_routine_reads_components()
    type(linreg_accumulator) :: rows
    call linreg_gradient(a, c, [2d0], [4d0], wanted, weights=weight)
    call linreg_gradient(cells%a, cells%c, cells(2:2)%a, cells(4:4)%a, got, weights=cells%weight)
    call same('the gradient')
    call linreg_fit(a, c, wanted, weights=weight)
    call linreg_descend(cells%a, cells%c, got, weights=cells%weight)
    call same('descent')
    call rows%create(1, 1)
    call rows%add(cells%a, cells%c, weights=cells%weight)
    call rows%solve(got)
    call same('an accumulator')
  end subroutine

  !> A callback runs during the call, so it can change the caller's array. A copy would not show the change.
  subroutine sections_are_not_copied()
    real(c_double), target :: table(table_rows, 3)
    type(linreg_descent_options) :: descent
    table = 0
    table(::2, 1) = a / n
    table(::2, 3) = c
    descent = linreg_descent_options(learning_rate=0.3d0, epochs=2000, force_gradient_kernel=.true., &
                                     on_epoch=c_funloc(shrink_once), context=c_loc(table(1, 3)))
    call linreg_descend(table(::2, 1:1), table(::2, 3), got, descent=descent)
    call linreg_fit(a / n, 0.9d0 * c, wanted)
    call same('a section, changed during the call')
  end subroutine
end program
