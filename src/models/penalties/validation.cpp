#include "models/penalties/validation.hpp"

#include <map>

#include "base/parallel.hpp"
#include "data/checks.hpp"
#include "data/sparse_rows.hpp"
#include "models/penalties/active_set.hpp"
#include "models/penalties/centred_rows.hpp"
#include "models/ridge/folds.hpp"

namespace linreg::penalties {
namespace {

void check_folds(Index with_weight) {
  if (with_weight == 0) throw NoWeight();
  if (with_weight < 2)
    fail(ErrorCode::invalid_data, "k-fold validation needs two folds that have weight, and there is 1");
}

/// Centring sums whose shift is this many spreads from the centre costs under two digits.
constexpr double kMostShift = 8;
/// A squared error from a Gram matrix keeps nine digits down to this share of the squares of its terms.
constexpr double kLeastErrorShare = 1e-7;

/// All rows in the backend's memory, with the weights of each fold's rows at zero in turn.
class HeldRows {
 public:
  /// It copies X only where each fold would otherwise, and adds that to `reads`.
  HeldRows(RowPasses& passes, Index& reads) : local_(passes.local()), backend_(passes.backend()), rows_(local_.rows()) {
    const auto is_here = [&](const MatrixView& view) { return view.cols == 0 || view.memory == backend_.memory(); };
    const bool is_ready = is_plain(rows_.x, backend_) && !rows_.masked && is_here(rows_.y) && is_here(rows_.weights);
    is_sparse_ = rows_.x.is_sparse() && !passes.has_team();
    if (!is_sparse_ && (passes.has_team() || !is_ready)) {
      const Rows& shape = passes.rows();
      check_memory(2 * static_cast<double>(shape.count()) * static_cast<double>(shape.columns()), shape);
      copy_ = passes.copy_rows(backend_);
      ++reads;
      const MatrixView view = copy_.view(copy_.memory());
      rows_ = {view.slice_cols(1, shape.x.cols), view.slice_cols(shape.predictors(), shape.y.cols),
               view.slice_cols(0, 1)};
    }
    weights_ = rows_.weighted() ? Vector(download(local_, rows_.weights, first_indices(rows_.count())))
                                : Vector::Ones(rows_.count());
  }

  [[nodiscard]] const Vector& weights() const { return weights_; }

  [[nodiscard]] RowsCopy only(const Indices& chosen) const {
    return is_sparse_ ? local_.sparse()->gather(labels(chosen)) : backend_.gather(rows_, labels(chosen));
  }

  /// It lasts until the next call.
  [[nodiscard]] Rows without(const Indices& chosen) {
    Vector weights = weights_;
    weights(chosen).setZero();
    training_weights_ = upload(backend_, weights);
    Rows others = rows_;
    others.weights = static_cast<MatrixView>(training_weights_.view(backend_.memory()));
    return others;
  }

 private:
  const LocalPasses& local_;
  Backend& backend_;
  Rows rows_;
  bool is_sparse_;
  DenseMatrix copy_, training_weights_;
  Vector weights_;
};

}  // namespace

TallFolds::TallFolds(RowPasses& passes, std::vector<Range> ranges, bool intercept, const Workers& workers)
    : passes_(&passes),
      ranges_(std::move(ranges)),
      features_(passes.rows().x.cols),
      intercept_(intercept),
      workers_(workers) {
  check_memory(workspace_of_folds(std::ssize(ranges_), 1, passes.rows().columns()), passes.rows());
  ByLabel<DenseMatrix> sums;
  const Moments all = measure(passes, true, Detail::gram, [&](const GramRequest& request) {
    sums = {};
    sums = sum_folds(passes, ranges_, request);
    DenseMatrix total = copy_of(sums.items[0].second);
    for (const auto& fold : std::span(sums.items).subspan(1)) merge_answers(total, fold.second);
    return total;
  });
  shifts_ = Vector::NullaryExpr(all.norm.size(), [&](Index j) { return all.frame.shift[j + 1] / all.scale(j); });
  for (auto& fold : sums.items) {
    Moments own{all.frame, all.features, true};
    read_sums(std::move(fold.second), {}, Detail::gram, own);
    if (own.weight == 0) continue;
    if (own.weight < kRoundoff * all.weight) {  // So light a fold may have underflowed.
      find_factors();
      return;
    }
    // A spread that centring has rounded away would take the column's products with it.
    own.norm = own.norm.cwiseMax(std::sqrt(kRoundoff * own.weight) * own.offset.cwiseAbs());
    designs_.push_back(design_of(own));
  }
  sum_suffixes();
}

TallFolds::TallFolds(std::vector<RowFactor> folds, Index features, bool intercept, const Workers& workers)
    : features_(features), intercept_(intercept), workers_(workers) {
  take_factors(std::move(folds));
}

void TallFolds::find_factors() {
  if (factors_.empty()) take_factors(factor_ranges(*passes_, ranges_, true));
}

void TallFolds::take_factors(std::vector<RowFactor> folds) {
  factors_ = std::move(folds);
  std::erase_if(factors_, std::mem_fn(&RowFactor::empty));
  designs_.clear();
  for (RowFactor& factor : factors_) {
    factor = factor.held_by(workers_.host);
    designs_.push_back(design_of(factor, features_, true, workers_.host));
  }
  sum_suffixes();
}

void TallFolds::sum_suffixes() {
  check_folds(std::ssize(designs_));
  from_.resize(designs_.size());
  for (std::size_t i = from_.size(); i-- > 0;)
    from_[i] = pooled(&designs_[i], i + 1 < from_.size() ? &from_[i + 1] : nullptr, true);
}

SharedFactor TallFolds::factor_without(Index left_out, const Units& units, Backend& host) const {
  if (factors_.empty()) throw NeedsColumns();
  RowFactor rows;
  for (Index i = 0; i < std::ssize(factors_); ++i) {
    if (i != left_out) rows.merge(factors_[i].held_by(host));
  }
  return factor_in(units, rows);
}

Design TallFolds::whole() {
  Design design = pooled(from_.data(), nullptr, intercept_);
  design.find_factor = [this, units = design.units] {
    find_factors();
    return factor_without(-1, units, workers_.host);
  };
  return design;
}

Matrix TallFolds::score_fold(Index fold, const Design* before, const ScoreFold& score, Backend& host) const {
  Design training = pooled(before, fold + 1 < std::ssize(from_) ? &from_[fold + 1] : nullptr, intercept_);
  const Units& units = training.units;
  training.find_factor = [&] { return factor_without(fold, units, host); };
  const Workers alone{host, 1, workers_.rank_tolerance};
  const Design& test = designs_[fold];
  if (!factors_.empty()) return score(training, {test.units, test.lengths, {}, {}, test.find_factor(), {}}, alone);
  for (Index j = 0; j < shifts_.size(); ++j) {
    if (std::abs(shifts_[j] - rounded(units.centres[j])) > kMostShift * units.spreads[j]) throw NeedsColumns();
  }
  return score(training, test, alone);
}

std::vector<Matrix> TallFolds::try_scores(const ScoreFold& score) const {
  const Index count = std::ssize(designs_);
  const auto parts = static_cast<int>(std::min<Index>(workers_.threads, count));
  const std::unique_ptr<Backend> one_thread = make_host_backend(1);
  std::vector<Matrix> found(count);
  for_each_part(parts, [&](int part) {
    std::optional<Design> before;
    for (Index i = 0; i < count; ++i) {
      const Design* const earlier = before ? &*before : nullptr;
      if (i % parts == part) found[i] = score_fold(i, earlier, score, *one_thread);
      if (i + 1 < count) before = pooled(earlier, &designs_[i], true);
    }
  });
  return found;
}

std::vector<Matrix> TallFolds::scores(const ScoreFold& score) {
  try {
    return try_scores(score);
  } catch (const NeedsColumns&) {
    find_factors();
  }
  return try_scores(score);
}

std::vector<Matrix> score_on_rows(RowPasses& passes, Index folds, bool intercept, const Workers& workers,
                                  const ScoreFold& score, Index& reads) {
  Indices labels;
  if (passes.is_labelled()) {
    labels = all_labels(passes);
  } else {
    for (const Range& fold : consecutive_folds(passes.rows().count(), folds))
      labels.insert(labels.end(), fold.count, fold.first);
  }
  HeldRows all(passes, reads);
  std::map<Index, Indices> members;
  for (Index i = 0; i < std::ssize(labels); ++i) {
    if (all.weights()[i] > 0) members[labels[i]].push_back(i);
  }
  check_folds(std::ssize(members));

  std::vector<Matrix> found;
  for (const auto& [label, rows] : members) {
    const RowsCopy own = all.only(rows);
    LocalPasses local_training(passes.local(), all.without(rows));
    LocalPasses local_test(passes.local(), own);
    RowPasses training_passes(local_training);
    RowPasses test_passes(local_test);
    Design training = design_of(training_passes, intercept, reads);
    Design test = design_of(test_passes, true, reads);
    if (!test.factor) test.factor = test.find_factor();
    found.push_back(score(training, test, workers));
    reads += training_passes.count();
  }
  return found;
}

// The errors about their mean come from the test's own design, and their mean from the gap between the centres.
Vector test_errors(const Units& training, const Design& test, Index target, const Matrix& v, Backend& host) {
  const Index d = training.features;
  const auto gap = [&](Index j) { return rounded(test.units.centres[j] - training.centres[j]); };
  const double unit = test.units.unit(d + target);
  Vector to_test(d);
  Vector to_mean(d);
  for (Index j = 0; j < d; ++j) {
    to_test[j] = test.units.spreads[j] / unit / training.ratio(j, target);
    to_mean[j] = gap(j) / training.ratio(j, target);
  }
  const Matrix own = to_test.asDiagonal() * v;
  Vector squares;
  if (test.factor) {
    squares = test.factor->residuals(own, target, host).colwise().squaredNorm();
  } else {
    Matrix slopes = -2 * test.cross.col(target).replicate(1, v.cols());
    add_product(host, 1, ref_of(test.gram), ref_of(own), ref_of(slopes));
    squares = own.cwiseProduct(slopes).colwise().sum().array() + test.lengths[d + target];
  }
  Vector errors(v.cols());
  for (Index l = 0; l < v.cols(); ++l) {
    errors[l] = unit * (unit * squares[l]) + std::pow(v.col(l).dot(to_mean) - gap(d + target), 2);
    if (test.factor) continue;
    // The sums were taken about a shift, which is near the centre of the training rows.
    const double terms = unit * unit * (test.lengths[d + target] + own.col(l).squaredNorm()) +
                         v.col(l).cwiseProduct(to_mean).squaredNorm() + std::pow(gap(d + target), 2) +
                         std::pow(training.spreads[d + target], 2) * (1 + v.col(l).squaredNorm());
    if (errors[l] < kLeastErrorShare * terms) throw NeedsColumns();
  }
  if (!errors.allFinite()) fail(ErrorCode::overflow, "the squared errors of a fold are too large for f64: rescale y");
  return errors;
}

}  // namespace linreg::penalties
