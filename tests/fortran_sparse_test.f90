!> A sparse X, with offsets and indices from 1.
program sparse_test
  use linreg
  use fortran_checks
  implicit none
  integer, parameter :: n = 40, d = 6
  real(c_double), target :: x(n, d), y(n), fitted(n), dense_fitted(n)
  real(c_double), allocatable, target :: values(:)
  integer(c_int32_t), allocatable, target :: indices(:)
  integer(c_int64_t), allocatable, target :: offsets(:)
  type(linreg_result) :: got, wanted
  type(linreg_accumulator) :: rows
  type(linreg_factorization) :: factor
  type(linreg_array) :: by_columns
  integer :: stat

  x = reshape(noise(n * d, 1), [n, d])
  where (abs(x) < 0.7d0) x = 0
  y = noise(n, 900)
  call linreg_fit(x, y, wanted)
  call linreg_predict(x, wanted, dense_fitted)

  call compress(x)
  by_columns = linreg_csc(values, offsets, indices, n)
  call linreg_fit(by_columns, y, got)
  call expect_same_model(got, wanted, 'CSC')
  call factor%create(by_columns)
  call factor%solve(y, got)
  call expect_same_model(got, wanted, 'a kept factor')

  call compress(transpose(x))
  call linreg_summarize(linreg_csr(values, offsets, indices, d), y, got)
  call expect_same_model(got, wanted, 'CSR')
  call linreg_predict(linreg_csr(values, offsets, indices, d), got, fitted)
  call expect_close(fitted, dense_fitted, 'predictions')
  call rows%create(d)
  call rows%add(linreg_csr(values, offsets, indices, d), y)
  call rows%solve(got)
  call expect_same_model(got, wanted, 'a stream')

  call linreg_fit(x, linreg_csr(values, offsets, indices, d), got, stat=stat)
  call expect_refusal(stat, 'y is sparse')
  call linreg_fit(linreg_csr(values(::2), offsets, indices(::2), d), y, got, stat=stat)
  call expect_refusal(stat, 'contiguous')
  indices(3) = 0
  call linreg_fit(linreg_csr(values, offsets, indices, d), y, got, stat=stat)
  call expect(stat == linreg_invalid_data, 'an index of 0')
  call expect_message('entry 3 of X')
  deallocate (values, indices, offsets)

contains

  subroutine compress(lines)
    real(c_double), intent(in) :: lines(:, :)
    integer :: i
    values = pack(lines, lines /= 0)
    indices = pack(spread([(i, i=1, size(lines, 1))], 2, size(lines, 2)), lines /= 0)
    offsets = [(1 + count(lines(:, :i) /= 0), i=0, size(lines, 2))]
  end subroutine
end program
