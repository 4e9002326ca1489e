#include "solve/row_test.hpp"

#include <Eigen/QR>
#include <charconv>

#include "base/interrupt.hpp"
#include "solve/rank.hpp"

namespace linreg {
namespace {

constexpr Index kFirstWitnesses = 255;
/// A fit to the witnesses carries over to the other rows if they are this many times its terms.
constexpr Index kWitnessesForTerm = 16;
/// Each round takes a pass, and adds the worst row of each relation. Most need one or two.
constexpr int kMostRounds = 8;
/// Each step gains many digits, and settles the weights of the next.
constexpr int kWitnessSteps = 4;
/// Multiplications that the fits to the witnesses may take in all: a few seconds.
constexpr double kMostWork = 4e9;

/// Rows and weights are even while their squares are no further than this below the mean.
constexpr double kLeastEvenShare = 1e-8;

/// The significant digits of the shortest decimal that reads back as this value.
int decimal_digits(double value) {
  std::array<char, 32> text{};
  const char* const end = std::to_chars(text.begin(), text.end(), std::abs(value), std::chars_format::scientific).ptr;
  const auto length = static_cast<int>(std::find<const char*>(text.data(), end, 'e') - text.data());
  return std::max(1, length - 1);
}

/// Spreadsheets and printf write f64 with 13 to 16 digits, whose rounding is too fine for a fit to resolve, and yet
/// coarser than f64's own. Fewer digits are taken as exact.
double decimal_rounding(const Eigen::Ref<const Vector>& values) {
  int most = 0;
  for (Index i = 0; i < values.size() && most < 17; ++i) most = std::max(most, decimal_digits(values[i]));
  return most >= 13 && most <= 16 ? 0.5 * std::pow(10.0, 1 - most) : 0;
}

/// Twice the lower quartile of the magnitudes that are not zero. For normal values that is near their median, and it
/// stays an ordinary row's size even if most rows are huge.
double ordinary_size(const Vector& values) {
  std::vector<double> sizes;
  for (const double value : values) {
    if (value != 0) sizes.push_back(std::abs(value));
  }
  if (sizes.empty()) return 0;
  const auto quartile = sizes.begin() + (std::ssize(sizes) - 1) / 4;
  std::ranges::nth_element(sizes, quartile);
  return 2 * *quartile;
}

/// A value near zero may be a difference, as a standardised one is, and then has the error of the values that it came
/// from. So any rounded value is allowed the error of an ordinary deviation, and what a factor could not resolve in
/// ordinary rows either.
double least_error(Vector values, double rounding) {
  if (rounding == kExactRounding) return 0;
  const double size = ordinary_size(values);
  const auto middle = values.begin() + (values.size() - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  const double spread = std::min(size, ordinary_size(values.array() - *middle));
  return std::max(rounding, kPeakOverMean * kFactorNoise) * spread;
}

}  // namespace

RowTest::RowTest(Passes& passes, const Moments& moments)
    : passes_(passes), moments_(moments), witnesses_(0, 1 + moments.features), work_left_(kMostWork) {
  add_witnesses(spread_rows(passes.rows().count(), kFirstWitnesses));
}

void RowTest::add_witnesses(const Indices& rows) {
  Indices fresh = rows;
  std::ranges::sort(fresh);
  fresh.erase(std::unique(fresh.begin(), fresh.end()), fresh.end());
  std::erase_if(fresh, [&](Index row) { return std::ranges::binary_search(numbers_, row); });
  if (fresh.empty()) return;
  const DenseMatrix sample = passes_.sample(fresh, passes_.host());
  Indices weighted = first_indices(sample.rows);
  std::erase_if(weighted, [&](Index i) { return sample(i, 0) == 0; });
  witnesses_.conservativeResize(witnesses_.rows() + std::ssize(weighted), Eigen::NoChange);
  witnesses_.bottomRows(std::ssize(weighted)) = map_of(sample).leftCols(witnesses_.cols())(weighted, Eigen::all);
  numbers_.insert(numbers_.end(), fresh.begin(), fresh.end());
  std::ranges::sort(numbers_);
  columns_.assign(moments_.features, std::nullopt);
}

const RowTest::Column& RowTest::column(Index j) {
  std::optional<Column>& known = columns_.at(j);
  if (known) return *known;
  double rounding = ColumnDigits::of(ref_of(witnesses_), 1 + j, 1).rounding();
  if (rounding == kRoundoff) rounding = std::max(rounding, decimal_rounding(witnesses_.col(1 + j)));
  double least = moments_.typical(j);
  for (const double value : witnesses_.col(1 + j)) {
    if (value != 0) least = std::min(least, std::abs(value) * moments_.scale(j));
  }
  const double error = least_error(witnesses_.col(1 + j), rounding) * moments_.scale(j);
  return known.emplace(Column{rounding, std::max(error, kConstantError * least)});
}

double RowTest::rounding(Index column_of_x) { return column(column_of_x).rounding; }

bool RowTest::rows_are_even() const {
  if (witnesses_.rows() == 0) return false;
  const Index d = moments_.features;
  const Vector weights = witnesses_.col(0) * moments_.frame.weight_scale;
  const auto n = static_cast<double>(passes_.rows().count());
  // With columns of unit length, the squares of all rows add up to the number of columns.
  const Eigen::ArrayXd sizes = moments_.size.head(d);
  const Vector units = (sizes > 0).select(Eigen::ArrayXd::Map(&moments_.frame.scale[1], d) / sizes, 0.0);
  Vector squares = row_squares(witnesses_.rightCols(d) * units.asDiagonal()).cwiseProduct(weights);
  const auto middle = squares.begin() + squares.size() / 2;
  std::nth_element(squares.begin(), middle, squares.end());
  return *middle * n > kLeastEvenShare * static_cast<double>(d) &&
         weights.minCoeff() * n > kLeastEvenShare * moments_.weight;
}

Vector RowTest::allowances(const Regression& relation) {
  const Index count = 1 + std::ssize(relation.columns);
  Vector allowed = Vector::Zero(1 + count);
  Vector usual(count);
  for (Index i = 0; i < count; ++i) {
    const Index j = i == 0 ? relation.target : relation.columns[i - 1];
    const double coefficient = i == 0 ? 1 : std::abs(relation.w[i - 1].high);
    allowed[0] += coefficient * column(j).least_error;
    allowed[1 + i] = column(j).rounding * coefficient;
    usual[i] = allowed[1 + i] * moments_.typical(j);
  }
  const auto terms = static_cast<double>((usual.array() >= kLeastCountedShare * usual.maxCoeff()).count());
  return kMostBackwardError * std::sqrt(terms) * allowed;
}

std::vector<std::optional<Index>> RowTest::check(std::span<Regression* const> relations) {
  if (relations.empty()) return {};
  std::vector<double> allowed;
  for (const Regression* relation : relations) std::ranges::copy(allowances(*relation), std::back_inserter(allowed));
  std::vector<std::optional<Index>> rows;
  for (const WorstRow& worst : passes_.worst_rows(unshifted(moments_.frame), residuals_of(relations), allowed))
    rows.push_back(worst.excess > 1 ? std::optional(worst.row) : std::nullopt);
  return rows;
}

/// By iteratively reweighted least squares. What the witnesses leave open stays as it was. Returns whether the result
/// holds in all of them.
bool RowTest::fit_witnesses(Regression& relation) {
  const Index rows = witnesses_.rows();
  const Index count = std::ssize(relation.columns);
  work_left_ -= static_cast<double>(kWitnessSteps * rows * (1 + count) * (1 + count));
  if (work_left_ < 0) return false;
  poll_interrupt();
  Matrix z(rows, 2 + count);
  z.col(0).setOnes();
  for (Index i = 0; i <= count; ++i) {
    const Index j = i == 0 ? relation.target : relation.columns[i - 1];
    z.col(1 + i) = witnesses_.col(1 + j) * moments_.scale(j);
  }
  for (int step = 0;; ++step) {
    const Vector allowed = z.cwiseAbs() * allowances(relation);
    const Vector excess = Vector::NullaryExpr(rows, [&](Index i) {
      DoubleDouble residual = relation.b - DoubleDouble{z(i, 1)};
      for (Index j = 0; j < count; ++j) residual += relation.w[j] * z(i, 2 + j);
      return rounded(residual) / allowed[i];
    });
    if (step == kWitnessSteps) return (excess.array().abs() <= 1).all();

    // The columns are taken about the strictest row, so that neither their offsets nor its weight cost digits.
    Index strictest = 0;
    const double least = allowed.minCoeff(&strictest);
    const Eigen::RowVectorXd origin = z.row(strictest).tail(count) * (moments_.intercept ? 1 : 0);
    Matrix design(rows, 1 + count);
    design << Vector::Constant(rows, moments_.intercept ? 1 : 0), z.rightCols(count).rowwise() - origin;
    design.array().colwise() *= least / allowed.array();
    const Eigen::ArrayXd lengths = design.colwise().stableNorm().cwiseMax(DBL_MIN);
    design.array().rowwise() /= lengths.transpose();
    const Vector change = -least * design.completeOrthogonalDecomposition().solve(excess).array() / lengths;
    if (!change.allFinite()) return false;
    relation.b += DoubleDouble{change[0]};
    for (Index j = 0; j < count; ++j) {
      relation.w[j] += DoubleDouble{change[1 + j]};
      relation.b -= two_product(change[1 + j], origin[j]);
    }
  }
}

std::vector<std::optional<Index>> RowTest::check_and_adjust(std::span<Regression* const> relations) {
  std::vector<std::optional<Index>> breaking = check(relations);
  Indices open = first_indices(std::ssize(relations));
  for (int round = 0; round < kMostRounds; ++round) {
    std::erase_if(open, [&](Index i) { return !breaking[i]; });
    if (open.empty()) break;
    Index terms = 0;
    Indices rows;
    for (const Index i : open) {
      terms = std::max(terms, 1 + std::ssize(relations[i]->columns));
      rows.push_back(breaking[i].value_or(0));
    }
    const auto wanted = std::min(kWitnessesForTerm * terms, passes_.rows().count());
    if (static_cast<double>(wanted * terms * terms * kWitnessSteps) < work_left_)
      std::ranges::copy(spread_rows(passes_.rows().count(), wanted), std::back_inserter(rows));
    add_witnesses(rows);

    std::erase_if(open, [&](Index i) { return !fit_witnesses(*relations[i]); });
    const bool has_all_rows = std::ssize(numbers_) == passes_.rows().count();
    std::vector<Regression*> adjusted;
    for (const Index i : open) adjusted.push_back(relations[i]);
    const auto still = has_all_rows ? std::vector<std::optional<Index>>(open.size()) : check(adjusted);
    for (std::size_t i = 0; i < open.size(); ++i) breaking[open[i]] = still[i];
  }
  return breaking;
}

}  // namespace linreg
