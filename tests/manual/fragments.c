/* The variables that the manual's C fragments take for granted. Each fragment gets a scope of its own, and fails if it
 * leaves an error behind. */
#include <linreg/mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define BEGIN                                  \
  {                                            \
    linreg_options options = {sizeof options}; \
    linreg_result* fit = NULL;                 \
    linreg_summarize(x, y, NULL, NULL, &fit);
#define END(place)                                           \
  }                                                          \
  if (*linreg_last_error() != 0) {                           \
    fprintf(stderr, "%s: %s\n", place, linreg_last_error()); \
    return 1;                                                \
  }

enum { n = 60, d = 2, count = n };

int main(int word_count, char** words) {
  double values[n * d], targets[n], written[n];
  int64_t units[n], years[n];
  int32_t offsets[n + 1] = {0}, indices[n];
  for (int i = 0; i < n; ++i) {
    values[i] = i * i % 11;
    values[n + i] = i * i % 13;
    targets[i] = 3 * values[i] - 2 * values[n + i] + i % 3;
    units[i] = i % 5;
    years[i] = i % 4;
    offsets[i + 1] = i + 1;
    indices[i] = i % d;
  }
  const linreg_view x = linreg_col_major(values, n, d), y = linreg_col_major(targets, n, 1);
  const linreg_view out = linreg_col_major(written, n, 1);
  linreg_model model;
  linreg_accumulator* rows = NULL;
  linreg_team* team = NULL;
  MPI_Init(&word_count, &words);
  linreg_accumulator_create(d, 1, &rows);
  linreg_mpi_team(MPI_COMM_WORLD, &team);
#include "c.inc"
  linreg_team_free(team);
  return MPI_Finalize();
}
