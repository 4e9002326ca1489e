#include "data/absorbed_rows.hpp"

#include <numeric>

#include "backend/accuracy.hpp"
#include "backend/demeaning.hpp"
#include "backend/rank_rule.hpp"
#include "data/checks.hpp"
#include "data/passes.hpp"

namespace linreg {
namespace {

using Eigen::ArrayXd;

/// For each thread, a block of so many values is still in its second cache when the pass reads it.
constexpr Index kBlockValues = Index{1} << 17;
/// Each block has a Gram matrix of its own to add, which so many rows repay at any width.
constexpr Index kFewestBlockRows = 2048;
/// So many rows give the shifts and show the rounding of each column.
constexpr Index kSampledRows = 255;

/// The means err by a share of the column that they were found from. They are refined unless they leave this share of
/// its squares, and unless their equations hold to the second figure.
constexpr double kLeastShareLeft = 1e-4;
constexpr double kMostResidual = 1e-12;
/// What they leave is known as a difference of squares, to this share of those, if their equations hold as well.
constexpr double kErrorOfSquares = 1e-10;
/// A round gains ten digits or more, or under very uneven weights about five, so these reach any floor.
constexpr int kMostRounds = 5;
/// The share of a column's length that the errors of its means may have: from long sums for one category, and for
/// several from the residual of the iteration, which a poorly connected panel magnifies.
constexpr double kNoiseOfSums = 1e-11;
constexpr double kNoiseOfIteration = 1e-9;
/// The rounding of a few huge rows must not hide the rest. So, as for a stream, a column is allowed at most that of so
/// many times the length that it would have if all its rows had its usual size.
constexpr double kMostUsualLengths = 1e3;

/// Whether such sums of squares neither overflowed, nor lost terms that matter to underflow.
bool are_in_range(const ArrayXd& squares) { return (squares < 0x1p600 && (squares > 0x1p-600)).all(); }

double median_of_weighted_rows(const MatrixRef& sample, Index column) {
  std::vector<double> values;
  for (Index i = 0; i < sample.rows; ++i) {
    if (sample(i, 0) > 0 && std::isfinite(sample(i, column))) values.push_back(sample(i, column));
  }
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

AbsorbedRows::AbsorbedRows(LocalPasses& source, const Options& options, std::span<const Labels> ways)
    : source_(source), backend_(source.backend()), n_(source.rows().count()), m_(source.rows().columns() - 1) {
  const Lease& lease = source.lease();
  const Index values = lease.memory() == Memory::host ? std::max(kBlockValues * lease.threads(), kFewestBlockRows * m_)
                                                      : lease.gpu().scratch_values();
  block_rows_ = std::clamp(values / m_, Index{1}, source.block_rows());
  check_weights();

  std::vector<Labels> columns = options.absorb;
  Indices places;  // Clusters that are also a category are numbered once.
  for (const Labels& way : ways) {
    const auto is_same = [&](const Labels& own) { return own.data == way.data && own.data32 == way.data32; };
    places.push_back(std::ranges::find_if(columns, is_same) - columns.begin());
    if (places.back() == std::ssize(columns)) columns.push_back(way);
  }
  categories_ = to_categories(columns, host_weights_, options.device, lease);
  for (const Index place : places) ways_.push_back(categories_[place]);
  categories_.resize(options.absorb.size());
  leave_out_singletons();

  weights_ = column_in(lease.memory(), singletons_.empty() ? source.rows().weights : host_weights_, lease, storage_);
  for (const Category& category : categories_) groupings_.push_back(category.grouping(n_, lease, storage_));
  find_means(options.rank_tolerance);
}

void AbsorbedRows::check_weights() {
  if (!source_.rows().weighted()) return;
  host_weights_ = column_in(Memory::host, source_.rows().weights, source_.lease(), storage_);
  double largest = 0;
  for (Index i = 0; i < n_; ++i) {
    const double weight = element(host_weights_, i, 0);
    if (!(weight >= 0 && weight <= DBL_MAX)) source_.scan();  // It names the first bad value.
    largest = std::max(largest, weight);
  }
  if (largest == 0) throw NoWeight();
  weight_scale_ = unit_scale(largest);
}

void AbsorbedRows::leave_out_singletons() {
  singletons_ = remove_singletons(categories_, n_, host_weights_);
  if (singletons_.empty()) return;
  if (categories_[0].occupied_levels() == 0) {
    fail(ErrorCode::invalid_data,
         "every row is alone in a level of the absorbed categories, or is left so by others, so the effects fit them "
         "all and nothing is left for the coefficients");
  }
  const DenseMatrix kept = source_.lease().host().allocate(n_, 1);
  for (Index i = 0; i < n_; ++i) kept[i] = host_weights_.cols > 0 ? element(host_weights_, i, 0) : 1;
  // Without a mask, a caller's -0 is an ordinary zero.
  for (Index i = 0; i < n_ && host_weights_.cols > 0 && !source_.rows().masked; ++i) kept[i] = std::abs(kept[i]);
  for (const Singleton& singleton : singletons_) {
    kept[singleton.row] = kLeftOut;
    for (Category& way : ways_) --way.counts[way.codes[singleton.row]];
  }
  host_weights_ = static_cast<MatrixView>(kept.view(Memory::host));
  storage_.push_back(kept.storage());
}

DenseMatrix AbsorbedRows::columns_with(const Vector& factors) const {
  Matrix columns(m_, 3);
  columns << scales_, shifts_, factors;
  return upload(backend_, std::move(columns));
}

Demeaning AbsorbedRows::demeaning(const MatrixRef& columns) const {
  Demeaning how{columns, {}, compensated_};
  for (const DenseMatrix& round : means_) {
    const double* values = round.data;
    for (const Grouping& grouping : groupings_) {
      how.means.push_back({grouping.codes, values});
      values += grouping.levels * m_;
    }
  }
  return how;
}

Rows AbsorbedRows::with_own_weights(Rows rows, Index first) const {
  if (weights_.cols > 0) rows.weights = weights_.slice_rows(first, rows.count());
  rows.masked = rows.masked || !singletons_.empty();
  return rows;
}

DenseMatrix AbsorbedRows::sum_levels(const Demeaning& demeaning, const LevelSumsRequest& request) {
  ++reads_;
  DenseMatrix total;
  source_.for_each_block({0, n_}, [&](const Rows& rows, Index first) {
    const DenseMatrix part =
        backend_.level_sums(with_own_weights(rows, first), demeaning.from_row(first), request.from_row(first));
    if (!total.empty()) backend_.run(unified::Accumulate{part, total});
    if (total.empty()) total = part;
  });
  return total;
}

/// Chooses the shifts, and the scales if squares leave the range of f64.
DenseMatrix AbsorbedRows::first_sums(const LevelSumsRequest& request, std::vector<ColumnDigits>& digits) {
  Indices chosen = spread_rows(n_, kSampledRows);
  std::erase_if(chosen, [&](Index row) { return !has_weight(host_weights_, row); });
  for (Index row = 0; row < n_ && std::ssize(chosen) < std::min(n_, kSampledRows) / 4 + 1; ++row) {
    if (has_weight(host_weights_, row)) chosen.push_back(row);
  }
  const DenseMatrix some = source_.sample(chosen, Memory::host);
  scales_ = Vector::Ones(m_);
  shifts_ = Vector::NullaryExpr(m_, [&](Index j) { return median_of_weighted_rows(some, 1 + j); });
  for (Index j = 0; j < m_; ++j) digits.push_back(ColumnDigits::of(some, 1 + j, 1));
  const auto sum = [&] { return fetch(sum_levels(demeaning(columns_with(Vector::Ones(m_))), request)); };
  DenseMatrix sums = sum();
  if (are_in_range(map_of(sums).rightCols(1))) return sums;
  ++reads_;
  const std::vector<double> largest = source_.scan().largest;
  for (Index j = 0; j < m_; ++j) scales_[j] = is_within(largest[1 + j], 0x1p64) ? 1 : unit_scale(largest[1 + j]);
  shifts_ = shifts_.cwiseProduct(scales_);
  return (scales_.array() == 1).all() ? sums : sum();
}

void AbsorbedRows::find_means(double rank_tolerance) {
  const LevelSumsRequest request{groupings_, weight_scale_};
  const Index levels = request.width() - 1;
  check_memory(4 * static_cast<double>(levels) * static_cast<double>(m_), source_.rows());
  LevelEquations equations(categories_, n_, host_weights_, weight_scale_, source_.lease());
  level_weights_ = equations.level_weights();
  std::vector<ColumnDigits> digits;
  DenseMatrix sums = first_sums(request, digits);

  // Each column's length about its shift, its mean and zero.
  const Index d = source_.rows().x.cols;
  const double weight = level_weights_.head(categories_[0].levels()).sum();
  const ArrayXd offsets =
      map_of(sums).leftCols(categories_[0].levels()) * Vector::Ones(categories_[0].levels()) / weight;
  const ArrayXd shifted = map_of(sums).col(levels).cwiseSqrt();
  const ArrayXd centred = (shifted.square() - weight * offsets.square()).max(0).sqrt();
  const ArrayXd sizes = (centred.square() + weight * (offsets + shifts_.array()).square()).sqrt();
  // As in the rank rule, a rounded value errs by its own rounding, and by that of the values that it was made from.
  ArrayXd errors(m_), floors(m_);
  for (Index j = 0; j < m_; ++j) {
    const double usual = digits[j].usual_size() * scales_[j] * std::sqrt(weight_scale_) * std::sqrt(n_);
    const double most = kMostUsualLengths * usual;
    const double rounding = digits[j].rounding();
    floors[j] = kRoundoff * std::min(shifted[j], most);
    errors[j] = rounding * std::min(sizes[j], most) +
                (rounding > kExactRounding ? kFactorNoise * std::min(shifted[j], most) : floors[j]);
  }
  floors.head(d) = (kMostBackwardError * errors).max(rank_tolerance * sizes).head(d);

  Eigen::Array<bool, Eigen::Dynamic, 1> vanishes = shifted == 0;
  ArrayXd squares;
  for (int round = 1;; ++round) {
    squares = map_of(sums).col(levels);
    const LevelEquations::Solution found = equations.solve(sums.columns(0, levels), squares);
    host_means_.push_back(sums);
    means_.push_back(backend_.hold(sums));
    const ArrayXd left = (squares - found.explained).max(0);
    const ArrayXd most_left = (found.residual <= kErrorOfSquares).select(left + kErrorOfSquares * squares, squares);
    vanishes = vanishes || most_left <= floors.square();
    if ((vanishes || (left >= kLeastShareLeft * squares && found.residual <= kMostResidual)).all()) break;
    if (round == kMostRounds) {
      fail(ErrorCode::not_converged,
           "the effects of the absorbed categories did not converge. Leave out rows whose weights or values dwarf "
           "the rest");
    }
    compensated_ = true;
    sums = fetch(sum_levels(demeaning(columns_with(Vector::Ones(m_))), request));
  }
  factors_ = vanishes.select(0.0, scales_.array().inverse());
  columns_ = columns_with(factors_);

  const ArrayXd units = scales_.array().inverse() / std::sqrt(weight_scale_);
  const double share = categories_.size() == 1 ? kNoiseOfSums : kNoiseOfIteration;
  noise_ = to_vector(((errors + share * squares.sqrt()) * units).head(d).matrix());
  total_lengths_ = centred * units;
}

Rows AbsorbedRows::shape() const {
  Rows rows = Rows::of_shape(n_, source_.rows().x.cols, source_.rows().y.cols);
  rows.masked = source_.rows().masked;
  return with_own_weights(rows, 0);
}

/// `room` has a column for each row.
Rows AbsorbedRows::demeaned(const Rows& rows, const Demeaning& how, const MatrixRef& room) const {
  backend_.demean(rows, how, room);
  const MatrixView all = room.transposed().view(backend_.memory());
  return {all.slice_cols(0, rows.x.cols), all.slice_cols(rows.x.cols, rows.y.cols), rows.weights, rows.masked};
}

Rows AbsorbedRows::block(Index first, Index count) {
  if (block_.empty()) block_ = backend_.allocate(m_, block_rows_);
  return demeaned(with_own_weights(source_.block(first, count), first), demeaning(columns_).from_row(first),
                  block_.columns(0, count));
}

DenseMatrix AbsorbedRows::sample(std::span<const Index> chosen) {
  const Index count = std::ssize(chosen);
  DenseMatrix values = source_.sample(chosen, backend_.memory());
  if (weights_.cols > 0) backend_.sample(weights_, chosen, values.col(0));
  // The codes travel to the backend in the place of doubles.
  const Index stride = round_up(count, 2);
  Matrix codes = Matrix::Zero(stride / 2, std::ssize(categories_));
  for (Index c = 0; c < codes.cols(); ++c) {
    for (Index i = 0; i < count; ++i)
      std::memcpy(reinterpret_cast<LevelCode*>(codes.data()) + c * stride + i, &categories_[c].codes[chosen[i]],
                  sizeof(LevelCode));
  }
  const DenseMatrix held = lend(backend_, codes);
  Demeaning how = demeaning(columns_);
  for (Index t = 0; t < std::ssize(how.means); ++t)
    how.means[t].codes = reinterpret_cast<const LevelCode*>(held.data) + t % codes.cols() * stride;
  const MatrixView all = values.view(backend_.memory());
  const Index d = source_.rows().x.cols;
  const DenseMatrix room = backend_.allocate(m_, count);
  backend_.demean({all.slice_cols(1, d), all.slice_cols(1 + d, m_ - d), {}}, how, room);
  backend_.run(unified::Gather{room.transposed(), values.columns(1, m_)});
  if (shape().masked) backend_.run(unified::ClearLeftOut{values});
  return values;
}

Index AbsorbedRows::parameters() const {
  Index count = 0;
  for (const Category& category : categories_) count += category.occupied_levels() - 1;
  return count;
}

Index AbsorbedRows::nested_parameters() const {
  Index count = 0;
  for (const Category& category : categories_) {
    const auto holds_it = [&](const Category& way) { return is_nested(category, way, n_, host_weights_); };
    if (std::ranges::any_of(ways_, holds_it)) count += category.occupied_levels() - 1;
  }
  return count;
}

DenseMatrix AbsorbedRows::cluster_scores(const Frame& frame, const MatrixRef& coefficients) {
  const DenseMatrix columns = columns_with(factors_.cwiseProduct(Vector::Map(&frame.scale[1], m_)));
  const Grouping clusters = ways_[0].grouping(n_, source_.lease(), storage_);
  const DenseMatrix sums = sum_levels(demeaning(columns), {{clusters}, frame.weight_scale, coefficients});
  return sums.share(sums.columns(0, clusters.levels));
}

void AbsorbedRows::add_effects(Model& model, bool intercept) {
  const Index d = source_.rows().x.cols;
  const Index k = m_ - d;
  // An effect is the mean of y - X w, so it is that combination of the columns' means.
  Matrix combination(k, m_);
  combination << -Matrix::Map(model.coefficients.data(), d, k).transpose(), Matrix::Identity(k, k);
  combination *= scales_.cwiseInverse().asDiagonal();
  auto constant = Eigen::RowVectorXd::Map(model.intercepts.data(), k);
  constant += (combination * shifts_).transpose();
  Index first = 0;
  for (const Category& category : categories_) {
    const Index levels = category.levels();
    model.effects.push_back({category.labels, std::vector<double>(levels * k)});
    auto effects = Matrix::Map(model.effects.back().values.data(), levels, k);
    for (const DenseMatrix& means : host_means_)
      effects.noalias() += map_of(means).middleCols(first, levels).transpose() * combination.transpose();
    const auto weights = level_weights_.segment(first, levels);
    const Eigen::RowVectorXd mean = weights.transpose() * effects / weights.sum();
    for (Index level = 0; level < levels; ++level) {
      if (category.counts[level] > 0) effects.row(level) -= mean;
    }
    constant += mean;
    first += levels;
  }
  fit_singletons(model);
  if (!intercept) {
    Matrix::Map(model.effects[0].values.data(), categories_[0].levels(), k).rowwise() += constant;
    constant.setZero();
  }
  const auto are_finite = [](const Effects& effects) {
    return std::ranges::all_of(effects.values, [](double value) { return std::isfinite(value); });
  };
  if (constant.allFinite() && std::ranges::all_of(model.effects, are_finite)) return;
  source_.scan();  // No pass has looked at the singletons.
  fail(ErrorCode::overflow, "an effect is too large for f64");
}

/// Each singleton's level takes all of its residual. In the reverse order of their removal, its other effects are
/// known.
void AbsorbedRows::fit_singletons(Model& model) {
  const Index d = source_.rows().x.cols;
  const Index k = m_ - d;
  const Index height = std::max(Index{1}, kBlockValues / m_);
  for (Index end = singletons(); end > 0; end -= height) {
    const Index first = std::max(Index{0}, end - height);
    Indices chosen;
    for (Index at = first; at < end; ++at) chosen.push_back(singletons_[at].row);
    const DenseMatrix rows = source_.sample(chosen, Memory::host);
    const Matrix residuals =
        map_of(rows).rightCols(k) - map_of(rows).middleCols(1, d) * Matrix::Map(model.coefficients.data(), d, k);
    for (Index at = end; at-- > first;) {
      for (Index t = 0; t < k; ++t) {
        const auto effect = [&](Index c) -> double& {
          return model.effects[c].values[t * categories_[c].levels() + categories_[c].codes[singletons_[at].row]];
        };
        double rest = residuals(at - first, t) - model.intercepts[t];
        for (Index c = 0; c < std::ssize(categories_); ++c) rest -= effect(c);
        effect(singletons_[at].category) += rest;
      }
    }
  }
}

}  // namespace linreg
