! Multiplies two matrices that are spread over MPI ranks. ScaLAPACK moves the blocks, and calls dgemm for each rank's
! share, which libgemmsmith_blas serves. See docs/blas.md for how to build and run it.
program distributed_product
  implicit none
  integer, parameter :: n = 500, block = 64
  integer, external :: numroc, indxl2g
  integer :: rank, ranks, context, grid_rows, grid_columns, my_row, my_column, rows, columns, i, j, status
  integer :: descriptor(9)
  double precision, allocatable :: a(:, :), b(:, :), c(:, :), expected(:, :)
  double precision :: row, column, error(1)

  call blacs_pinfo(rank, ranks)
  grid_rows = int(sqrt(real(ranks)))
  do while (mod(ranks, grid_rows) /= 0)
    grid_rows = grid_rows - 1
  end do
  grid_columns = ranks / grid_rows
  call blacs_get(-1, 0, context)
  call blacs_gridinit(context, 'Row', grid_rows, grid_columns)
  call blacs_gridinfo(context, grid_rows, grid_columns, my_row, my_column)

  rows = numroc(n, block, my_row, 0, grid_rows)
  columns = numroc(n, block, my_column, 0, grid_columns)
  call descinit(descriptor, n, n, block, block, 0, 0, context, max(rows, 1), status)
  allocate (a(rows, columns), b(rows, columns), c(rows, columns), expected(rows, columns))

  ! With A(i, j) = i + j and B(i, j) = i - j, the product has a closed form, and every sum is exact.
  do j = 1, columns
    do i = 1, rows
      row = indxl2g(i, block, my_row, 0, grid_rows)
      column = indxl2g(j, block, my_column, 0, grid_columns)
      a(i, j) = row + column
      b(i, j) = row - column
      expected(i, j) = (row - column) * n * (n + 1) / 2 - n * row * column + dble(n) * (n + 1) * (2 * n + 1) / 6
    end do
  end do

  call pdgemm('N', 'N', n, n, n, 1d0, a, 1, 1, descriptor, b, 1, 1, descriptor, 0d0, c, 1, 1, descriptor)

  error = sum(abs(c - expected))
  call dgsum2d(context, 'All', ' ', 1, 1, error, 1, -1, -1)
  if (rank == 0) print '(i0, a, f0.1)', ranks, ' ranks, total error ', error
  call blacs_exit(0)
end program
