// Rolling fits and joint tests in the C API.
#include "api/c_arguments.hpp"
#include "api/c_handles.hpp"
#include "data/checks.hpp"

using namespace linreg;         // NOLINT(google-build-using-namespace): the functions below are outside it.
using namespace linreg::c_api;  // NOLINT(google-build-using-namespace)

linreg_status linreg_fit_rolling(linreg_view x, linreg_view y, int64_t window, const linreg_options* options,
                                 const linreg_rolling_options* rolling, linreg_result** result) {
  return make(result, [&] {
    return fit_rolling(to_view(x), to_view(y), window, from_c<RollingOptions>(complete(rolling)), to_options(options));
  });
}

linreg_status linreg_joint_test(const linreg_result* summary, linreg_view matrix, const double* values, int64_t target,
                                linreg_test_result* result) {
  return call_from_c([&] {
    check_view(to_view(matrix), "the matrix of restrictions");  // Its rows count the values.
    const JointTest test = joint_test(held<Summary>(summary, "a summary"), to_view(matrix),
                                      to_values(values, values != nullptr ? matrix.rows : 0), target);
    required(result) = {test.f_statistic, test.p_value, test.df_numerator, test.df_denominator, test.reasons};
  });
}
