/* Each rank accumulates one row, and they merge. */
#include <linreg/mpi.h>
#include <math.h>
#include <stdio.h>

static linreg_status add_own_row(linreg_accumulator** rows, double x, double y) {
  const linreg_status status = linreg_accumulator_create(1, 1, rows);
  if (status != LINREG_OK) return status;
  return linreg_accumulator_add(*rows, linreg_col_major(&x, 1, 1), linreg_col_major(&y, 1, 1), NULL);
}

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  linreg_team* team = NULL;
  linreg_accumulator* rows = NULL;
  linreg_result* result = NULL;
  linreg_model model;
  /* One rank alone may fail to add its row. All must learn of that, or the others would wait for it in the merge. */
  const int failed = linreg_mpi_team(MPI_COMM_WORLD, &team) ||
                     linreg_team_agree(team, add_own_row(&rows, rank, 2.0 * rank + 1)) ||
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
