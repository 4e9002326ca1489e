/* Each rank accumulates one row, and they merge. */
#include <linreg/mpi.h>
#include <math.h>
#include <stdio.h>

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double x = rank;
  const double y = 2 * x + 1;

  linreg_team* team = NULL;
  linreg_accumulator* rows = NULL;
  linreg_result* result = NULL;
  linreg_model model;
  const int failed = linreg_mpi_team(MPI_COMM_WORLD, &team) || linreg_accumulator_create(1, 1, &rows) ||
                     linreg_accumulator_add(rows, linreg_col_major(&x, 1, 1), linreg_col_major(&y, 1, 1), NULL) ||
                     linreg_accumulator_merge_across(rows, team) || linreg_accumulator_solve(rows, NULL, &result) ||
                     linreg_get_model(result, &model);
  if (failed) fprintf(stderr, "%s\n", linreg_last_error());
  const int right = !failed && fabs(model.coefficients[0] - 2) < 1e-14;

  linreg_result_free(result);
  linreg_accumulator_free(rows);
  linreg_team_free(team);
  MPI_Finalize();
  return right ? 0 : 1;
}
