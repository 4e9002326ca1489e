// The C API of the lasso and of constraints.
#include "api/c_arguments.hpp"
#include "api/c_handles.hpp"

using namespace linreg;         // NOLINT(google-build-using-namespace): the functions below are outside it.
using namespace linreg::c_api;  // NOLINT(google-build-using-namespace)

namespace {

/// As `from_c`, but it refuses a list whose count was forgotten, which would drop it.
template <class T, class C>
T with_counted_lists(const C& given) {
  describe_options(std::type_identity<T>(), [&](const char* name, auto /*member*/, auto first, auto... count) {
    if constexpr (sizeof...(count) == 1) {
      if (given.*first != nullptr && ((given.*count == 0) && ...))
        fail(ErrorCode::invalid_argument, "`", name, "` is given, but its count is 0");
    }
  });
  return from_c<T>(given);
}

LassoOptions to_lasso(const linreg_lasso_options* given, Index rows) {
  const linreg_lasso_options options = complete(given);
  check_counted(options.fold_labels, rows, "fold labels");
  return with_counted_lists<LassoOptions>(options);
}

Constraints to_constraints(const linreg_constraints* given) { return with_counted_lists<Constraints>(complete(given)); }

}  // namespace

linreg_status linreg_fit_lasso(linreg_view x, linreg_view y, const linreg_options* options,
                               const linreg_lasso_options* lasso, linreg_result** result) {
  return make_collectively(
      options, result, [&] { return fit_lasso(to_view(x), to_view(y), to_options(options), to_lasso(lasso, x.rows)); });
}

linreg_status linreg_fit_constrained(linreg_view x, linreg_view y, const linreg_options* options,
                                     const linreg_constraints* constraints, linreg_result** result) {
  return make_collectively(options, result, [&] {
    return fit_constrained(to_view(x), to_view(y), to_options(options), to_constraints(constraints));
  });
}

linreg_status linreg_accumulator_fit_lasso(const linreg_accumulator* const* folds, int64_t count,
                                           const linreg_options* options, const linreg_lasso_options* lasso,
                                           linreg_result** result) {
  return make_collectively(options, result, [&] {
    const Options given = to_options(options);
    if (count == 1) return to_solve(required(folds), given).fit_lasso(given, to_lasso(lasso, 0));
    std::vector<Accumulator> copies;
    copies.reserve(std::max<Index>(count, 0));
    for (Index i = 0; i < count; ++i) copies.push_back(to_solve((&required(folds))[i], given));
    return Accumulator::fit_lasso(copies, given, to_lasso(lasso, 0));
  });
}

linreg_status linreg_accumulator_fit_constrained(const linreg_accumulator* accumulator, const linreg_options* options,
                                                 const linreg_constraints* constraints, linreg_result** result) {
  return make_collectively(options, result, [&] {
    const Options given = to_options(options);
    return to_solve(accumulator, given).fit_constrained(given, to_constraints(constraints));
  });
}
