#include "models/penalties/validation.hpp"

#include <map>

#include "base/parallel.hpp"
#include "data/checks.hpp"
#include "models/ridge/folds.hpp"

namespace linreg::penalties {
namespace {

void check_folds(Index with_weight) {
  if (with_weight == 0) throw NoWeight();
  if (with_weight < 2)
    fail(ErrorCode::invalid_data, "k-fold validation needs two folds that have weight, and there is 1");
}

}  // namespace

FactoredFolds::FactoredFolds(std::vector<RowFactor> folds, Index features, bool intercept, const Workers& workers)
    : factors_(std::move(folds)), intercept_(intercept), workers_(workers) {
  std::erase_if(factors_, std::mem_fn(&RowFactor::empty));
  check_folds(std::ssize(factors_));
  for (RowFactor& factor : factors_) {
    factor = factor.held_by(workers.host);
    designs_.push_back(design_of(factor, features, true, workers.host));
  }
  from_.resize(designs_.size());
  for (std::size_t i = from_.size(); i-- > 0;)
    from_[i] = pooled(&designs_[i], i + 1 < from_.size() ? &from_[i + 1] : nullptr, true);
}

Design FactoredFolds::with_factor(Design design, Index left_out, Backend& host) const {
  design.find_factor = [this, left_out, &host, units = design.units] {
    RowFactor rows;
    for (Index i = 0; i < std::ssize(factors_); ++i) {
      if (i != left_out) rows.merge(factors_[i].held_by(host));
    }
    return factor_in(units, rows);
  };
  return design;
}

Design FactoredFolds::whole() const {
  return with_factor(pooled(from_.data(), nullptr, intercept_), -1, workers_.host);
}

std::vector<Matrix> FactoredFolds::scores(const ScoreFold& score) const {
  const Index count = std::ssize(designs_);
  const auto parts = static_cast<int>(std::min<Index>(workers_.threads, count));
  const std::unique_ptr<Backend> one_thread = make_host_backend(1);
  std::vector<Matrix> found(count);
  for_each_part(parts, [&](int part) {
    std::optional<Design> before;
    for (Index i = 0; i < count; ++i) {
      const Design* const earlier = before ? &*before : nullptr;
      if (i % parts == part) {
        Design training =
            with_factor(pooled(earlier, i + 1 < count ? &from_[i + 1] : nullptr, intercept_), i, *one_thread);
        const Design test{designs_[i].units, designs_[i].lengths, {}, {}, designs_[i].find_factor(), {}};
        found[i] = score(training, test, {*one_thread, 1, workers_.rank_tolerance});
      }
      if (i + 1 < count) before = pooled(earlier, &designs_[i], true);
    }
  });
  return found;
}

std::vector<Matrix> score_on_rows(RowPasses& passes, Index folds, bool intercept, const Workers& workers,
                                  const ScoreFold& score, Index& reads) {
  const Rows& shape = passes.rows();
  Indices labels;
  if (passes.is_labelled()) {
    labels = all_labels(passes);
  } else {
    for (const Range& fold : consecutive_folds(shape.count(), folds))
      labels.insert(labels.end(), fold.count, fold.first);
  }
  check_memory(2 * static_cast<double>(shape.count()) * static_cast<double>(shape.columns()), shape);
  Backend& backend = passes.backend();
  const DenseMatrix all = passes.copy_rows(backend);
  ++reads;
  const Vector weights = to_host(all.share(all.col(0)));
  std::map<Index, Indices> members;
  for (Index i = 0; i < all.rows; ++i) {
    if (weights[i] > 0) members[labels[i]].push_back(i);
  }
  check_folds(std::ssize(members));

  // From the columns of [s X Y].
  const auto rows_of = [&](const DenseMatrix& table) {
    const MatrixView view = table.view(table.memory());
    return Rows{view.slice_cols(1, shape.x.cols), view.slice_cols(shape.predictors(), shape.y.cols),
                view.slice_cols(0, 1)};
  };
  std::vector<Matrix> found;
  for (const auto& [label, rows] : members) {
    Vector training_weights = weights;
    training_weights(rows).setZero();
    const DenseMatrix held = lend(backend, training_weights);
    Rows others = rows_of(all);
    others.weights.data = held.data;
    const DenseMatrix own = backend.allocate(std::ssize(rows), all.cols);
    backend.run(unified::Gather{all, own, Selected(backend, rows)});

    LocalPasses local_training(passes.local(), others);
    LocalPasses local_test(passes.local(), rows_of(own));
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

// The errors about their mean come from the test's own factor, and their mean from the gap between the centres.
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
  const Matrix residuals = test.factor->residuals(to_test.asDiagonal() * v, target, host);
  Vector errors(v.cols());
  for (Index l = 0; l < v.cols(); ++l)
    errors[l] = std::pow(unit * residuals.col(l).norm(), 2) + std::pow(v.col(l).dot(to_mean) - gap(d + target), 2);
  if (!errors.allFinite()) fail(ErrorCode::overflow, "the squared errors of a fold are too large for f64: rescale y");
  return errors;
}

}  // namespace linreg::penalties
