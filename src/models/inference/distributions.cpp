#include "models/inference/distributions.hpp"

// Boost's constexpr table of factorials is copied to the stack at each look-up, which is half the time of a p-value.
// Without these macros the table is static.
#include <boost/math/tools/config.hpp>
#undef BOOST_MATH_HAVE_CONSTEXPR_TABLES
#undef BOOST_MATH_CONSTEXPR_TABLE_FUNCTION
#define BOOST_MATH_CONSTEXPR_TABLE_FUNCTION

#include <boost/math/distributions/fisher_f.hpp>
#include <boost/math/distributions/students_t.hpp>

namespace linreg {
namespace {

namespace math = boost::math;
// By default Boost works in long double, which takes ten times as long.
using Quiet = math::policies::policy<math::policies::promote_double<false>,
                                     math::policies::domain_error<math::policies::ignore_error>,
                                     math::policies::overflow_error<math::policies::ignore_error>>;
using StudentsT = math::students_t_distribution<double, Quiet>;

/// Past these, t² and F times its degrees of freedom may overflow inside Boost. The tail is then taken as 0.
constexpr double kLargestT = 1e150;
constexpr double kLargestF = 1e290;

}  // namespace

double two_sided_p(double t, double df) {
  if (std::isnan(t) || !(df > 0)) return NAN;
  return std::abs(t) > kLargestT ? 0 : 2 * math::cdf(StudentsT(df), -std::abs(t));
}

double two_sided_t(double chance, double df) { return df > 0 ? -math::quantile(StudentsT(df), chance / 2) : NAN; }

double f_tail(double f, double df_above, double df_below) {
  if (std::isnan(f) || !(df_above > 0 && df_below > 0)) return NAN;
  return f > kLargestF ? 0
                       : math::cdf(math::complement(math::fisher_f_distribution<double, Quiet>(df_above, df_below), f));
}

}  // namespace linreg
