// The ridge path, and the choice of a penalty on it.
#include "core/ridge.hpp"

#include <map>

#include "core/bins.hpp"

namespace linreg {
namespace {

constexpr auto kCode = ErrorCode::invalid_argument;
constexpr int kUsualPenalties = 50;

void check_ridge(const Options& options, const RidgeOptions& ridge) {
  if (options.ridge != 0) fail(kCode, "Options::ridge must be 0 where the penalty is to be chosen");
  if (ridge.validation < Validation::generalized || ridge.validation > Validation::leave_one_out)
    fail(kCode, "the kind of validation is unknown");
  if (ridge.fold_labels.count > 0 && ridge.validation != Validation::k_fold)
    fail(kCode, "folds are given, but the validation is not k-fold");
  for (const double penalty : ridge.penalties) {
    check_options({.ridge = penalty});
    if (penalty == 0 && ridge.validation == Validation::leave_one_out)
      fail(kCode, "leave-one-out needs positive penalties");
  }
}

/// From one that changes the fit by a ten-thousandth, to one that leaves a hundredth of it.
std::vector<double> usual_penalties(const Vector& squares) {
  const double least = squares.size() > 0 ? 1e-4 * squares.minCoeff() : 1;
  const double most = squares.size() > 0 ? 1e2 * squares.maxCoeff() : 1;
  return to_vector(Eigen::ArrayXd::LinSpaced(kUsualPenalties, std::log(least), std::log(most)).exp());
}

std::vector<Range> consecutive_folds(Index n, Index folds) {
  if (folds < 2 || folds > std::min(n, kMostFolds))
    fail(kCode, "the number of folds must be from 2 to ", std::min(n, kMostFolds), ", not ", folds);
  std::vector<Range> ranges;
  for (Index i = 0; i < folds; ++i)
    ranges.push_back({n / folds * i + std::min(i, n % folds), n / folds + (i < n % folds ? 1 : 0)});
  return ranges;
}

class Search {
 public:
  /// `rows` are as in `fit_ridge`.
  Search(Passes& all, RowPasses* rows, const Options& options, const RidgeOptions& ridge)
      : spectrum_(all, options, ridge.standardize),
        rows_(rows),
        options_(options),
        ridge_(ridge),
        k_(all.rows().y.cols) {
    out_.penalties = ridge.penalties.empty() ? usual_penalties(spectrum_.squares) : ridge.penalties;
    const auto each = static_cast<double>(ridge.keep_path ? all.rows().x.cols + 2 : 2);
    check_memory(each * static_cast<double>(out_.penalties.size() * k_), all.rows());
    scores_ = Matrix::Zero(k_, std::ssize(out_.penalties));
  }

  /// `test` holds a fold's rows of [1 X Y], each times the root of its weight, or any factor of them.
  void add_fold(Passes& training, const Matrix& test) {
    const Spectrum spectrum(training, options_, ridge_.standardize);
    const Index d = test.cols() - 1 - k_;
    const double weight = test.col(0).squaredNorm();
    Matrix squares(k_, scores_.cols());
    for (Index l = 0; l < scores_.cols(); ++l) {
      const Model model = spectrum.model(out_.penalties[l]);
      const Matrix residuals = test.rightCols(k_) - test.col(0) * Vector::Map(model.intercepts.data(), k_).transpose() -
                               test.middleCols(1, d) * Matrix::Map(model.coefficients.data(), d, k_);
      squares.col(l) = residuals.colwise().squaredNorm();
    }
    scores_ += squares;
    tested_ += weight;
    for (const double sum : squares.reshaped()) out_.fold_scores.push_back(sum / weight);
    for (const auto& y : test.rightCols(k_).colwise()) {
      out_.fold_variances.push_back((y - test.col(0) * (test.col(0).dot(y) / weight)).squaredNorm() / weight);
    }
  }

  RidgeResult finish() {
    if (ridge_.validation == Validation::k_fold) scores_ /= tested_;
    if (ridge_.validation == Validation::generalized) score_generalized();
    if (ridge_.validation == Validation::leave_one_out) score_leaving_one_out();
    out_.scores = to_vector(scores_);
    for (std::size_t l = 0; l < out_.penalties.size() && ridge_.keep_path; ++l) {
      const Model model = spectrum_.model(out_.penalties[l]);
      out_.path.coefficients.insert(out_.path.coefficients.end(), model.coefficients.begin(), model.coefficients.end());
      out_.path.intercepts.insert(out_.path.intercepts.end(), model.intercepts.begin(), model.intercepts.end());
    }
    choose();
    return std::move(out_);
  }

 private:
  void score_generalized() {
    const auto n = static_cast<double>(spectrum_.form.passes.weight_totals().rows);
    const double spare = n - static_cast<double>(spectrum_.squares.size()) - (options_.intercept ? 1 : 0);
    for (Index l = 0; l < scores_.cols(); ++l) {
      const double penalty = out_.penalties[l];
      const double free = (spare + (penalty / (spectrum_.squares.array() + penalty)).sum()) / n;
      const Vector squares = spectrum_.residual_squares(penalty);
      for (Index t = 0; t < k_; ++t)
        scores_(t, l) = free > 0 ? spectrum_.to_mean(squares[t], t) / free / free : kUnknown;
    }
  }

  void score_leaving_one_out() {
    if (rows_ == nullptr) fail(kCode, "leave-one-out needs the rows, and an accumulator has only their sums");
    if (spectrum_.form.passes.weight_totals().rows < 2)
      fail(ErrorCode::invalid_data, "leave-one-out needs two rows of positive weight");
    Indices order = first_indices(scores_.cols());
    std::ranges::stable_sort(order, {}, [&](Index l) { return out_.penalties[l]; });
    scores_(Eigen::all, order) =
        leave_one_out_scores(spectrum_, *rows_, to_vector(Vector::Map(out_.penalties.data(), scores_.cols())(order)));
  }

  /// The path's own models are as accurate as QR's. The chosen ones take the whole ladder.
  void choose() {
    const auto [least, most] = std::ranges::minmax(out_.penalties);
    std::map<double, Indices> targets_of;
    for (Index t = 0; t < k_; ++t) {
      const Eigen::ArrayXd scores = ridge_.per_target ? Vector(scores_.row(t)) : Vector(scores_.colwise().sum());
      Index best = 0;
      if (scores.isNaN().select(INFINITY, scores).minCoeff(&best) == INFINITY && least < most) {
        fail(ErrorCode::overflow, "no penalty has a finite score: rescale y, or add rows");
      }
      const double chosen = out_.chosen.emplace_back(out_.penalties[best]);
      out_.at_edge = out_.at_edge || (least < most && chosen > 0 && (chosen == least || chosen == most));
      targets_of[chosen].push_back(t);
    }
    const Index d = spectrum_.form.moments.features;
    Model model{std::vector<double>(d * k_), std::vector<double>(k_)};
    for (const auto& [penalty, targets] : targets_of) {
      const Model part = spectrum_.form.solve({penalty, ridge_.standardize}, targets);
      Matrix::Map(model.coefficients.data(), d, k_)(Eigen::all, targets) =
          Matrix::Map(part.coefficients.data(), d, std::ssize(targets));
      Vector::Map(model.intercepts.data(), k_)(targets) = Vector::Map(part.intercepts.data(), std::ssize(targets));
    }
    static_cast<Result&>(out_) = spectrum_.form.result(std::move(model));
  }

  Spectrum spectrum_;
  RowPasses* rows_;
  const Options& options_;
  const RidgeOptions& ridge_;
  Index k_;
  Matrix scores_;
  double tested_ = 0;
  RidgeResult out_;
};

void check_folds(Index with_weight) {
  if (with_weight < 2)
    fail(ErrorCode::invalid_data, "k-fold validation needs two folds that have weight, and there is ", with_weight);
}

/// With no more rows than columns, the rows are smaller than a tally. Each fold is fitted on a copy that lacks it.
RidgeResult fit_wide(RowPasses& passes, const Options& options, const RidgeOptions& ridge, bool labelled) {
  Search search(passes, &passes, options, ridge);
  if (ridge.validation != Validation::k_fold) return search.finish();
  const Rows& shape = passes.rows();
  const Index n = shape.count();
  Indices labels = labelled ? passes.all_labels() : Indices();
  for (const Range& fold : labelled ? std::vector<Range>() : consecutive_folds(n, ridge.folds))
    labels.insert(labels.end(), fold.count, fold.first);
  const std::vector<double> values = passes.sample(first_indices(n));
  const auto all = Matrix::Map(values.data(), n, shape.columns());
  std::map<Index, Indices> folds;
  for (Index i = 0; i < n; ++i) {
    if (all(i, 0) > 0) folds[labels[i]].push_back(i);
  }
  check_folds(std::ssize(folds));
  const MatrixView table = col_major(values.data(), n, shape.columns());
  for (const auto& [label, rows] : folds) {
    Vector weights = all.col(0);
    weights(rows).setZero();
    LocalPasses local(Device::cpu(passes.threads()),
                      {table.slice_cols(1, shape.x.cols), table.slice_cols(shape.predictors(), shape.y.cols),
                       column(weights.data(), n)},
                      Work::reading);
    RowPasses rest(local);
    Matrix test = all(rows, Eigen::all);
    const Vector roots = test.col(0).cwiseSqrt();
    test.col(0).setOnes();
    search.add_fold(rest, roots.asDiagonal() * test);
  }
  return search.finish();
}

}  // namespace

RidgeResult fit_ridge(const std::vector<Tally>& folds, Index features, RowPasses* rows, const Options& options,
                      const RidgeOptions& ridge) {
  check_ridge(options, ridge);
  const Index m = folds[0].columns();
  std::vector<Tally> from(folds.size() + 1, Tally(m));  // Each fold, with all that follow it.
  for (std::size_t i = folds.size(); i-- > 0;) (from[i] = from[i + 1]).merge(folds[i]);
  if (from[0].empty() && rows != nullptr) throw NoWeight();
  const int threads = Lease::threads_of(options.device);
  TallyPasses all(from[0], features, threads, rows);
  Search search(all, rows, options, ridge);
  if (ridge.validation != Validation::k_fold) return search.finish();

  check_folds(std::ranges::count(folds, false, &Tally::empty));
  Tally before(m);
  for (std::size_t i = 0; i < folds.size(); ++i) {
    if (folds[i].empty()) continue;
    from[i + 1].merge(before);
    TallyPasses training(from[i + 1], features, threads);
    Matrix test = Matrix::Zero(1 + m, 1 + m);
    test.row(0) << 1, rounded(folds[i].mean).transpose();
    test.row(0) *= std::sqrt(rounded(folds[i].weight));
    test.bottomRightCorner(m, m) = folds[i].r();
    search.add_fold(training, test);
    before.merge(folds[i]);
  }
  return search.finish();
}

RidgeResult fit_ridge(const MatrixView& x, const MatrixView& y, const Options& options, const RidgeOptions& ridge) {
  Call call{x, y, options, Work::multiplying, [&] {
              return to_bytes(ridge.penalties, ridge.validation, ridge.folds, ridge.per_target, ridge.standardize,
                              ridge.keep_path);
            }};
  if (ridge.fold_labels.data != nullptr || ridge.fold_labels.count != 0) call.labels = ridge.fold_labels;
  return run(call, [&](RowPasses& passes) {
    check_ridge(options, ridge);
    const Rows& rows = passes.rows();
    const bool labelled = passes.is_labelled() && ridge.validation == Validation::k_fold;
    if (is_wide(rows)) return fit_wide(passes, options, ridge, labelled);
    const bool consecutive = ridge.validation == Validation::k_fold && !labelled;
    const std::vector<Range> ranges =
        consecutive ? consecutive_folds(rows.count(), ridge.folds) : std::vector<Range>{{0, rows.count()}};
    check_memory(static_cast<double>(3 * ranges.size() + 12) * std::pow(rows.columns(), 2), rows);
    return fit_ridge(labelled ? passes.tally_labels() : passes.tally_ranges(ranges, true), rows.x.cols, &passes,
                     options, ridge);
  });
}

}  // namespace linreg
