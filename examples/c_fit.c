/* A ridge fit from C, and an error. */
#include <linreg/linreg.h>
#include <math.h>
#include <stdio.h>

int main(void) {
  double x[] = {1, 2, 3, 4};
  const double y[] = {3, 5, 7, 9};
  linreg_options options = {sizeof options};
  options.ridge = 5;

  linreg_result* result = NULL;
  linreg_model model;
  if (linreg_fit(linreg_col_major(x, 4, 1), linreg_col_major(y, 4, 1), &options, &result) != LINREG_OK ||
      linreg_get_model(result, &model) != LINREG_OK) {
    fprintf(stderr, "%s\n", linreg_last_error());
    return 1;
  }
  printf("w = %g, b = %g\n", model.coefficients[0], model.intercepts[0]);
  const int right = fabs(model.coefficients[0] - 1) < 1e-15 && fabs(model.intercepts[0] - 3.5) < 1e-15;
  linreg_result_free(result);

  x[2] = NAN;
  const linreg_status status = linreg_fit(linreg_col_major(x, 4, 1), linreg_col_major(y, 4, 1), NULL, &result);
  printf("as expected: %s\n", linreg_last_error());
  return right && status == LINREG_INVALID_DATA ? 0 : 1;
}
