// The ridge path, and the choice of a penalty on it.
#include "models/ridge/search.hpp"

#include <map>

#include "base/parallel.hpp"
#include "cpu/factorizations.hpp"
#include "data/bins.hpp"
#include "models/descent/objective.hpp"
#include "solve/row_space.hpp"

namespace linreg {
namespace {

constexpr auto kCode = ErrorCode::invalid_argument;
constexpr int kUsualPenalties = 50;

/// About how many doubles the folds' tallies need, with so many of them being scored at once.
double workspace_of_folds(Index folds, Index side_by_side, Index columns) {
  return static_cast<double>(3 * folds + 12 * side_by_side) * std::pow(columns, 2);
}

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

struct Fold {
  Matrix squares;    ///< The weighted sum of squared errors, for each target and penalty.
  Vector variances;  ///< Of each target.
  double weight = 0;
};

class Search {
 public:
  /// `rows` are as in `fit_ridge`.
  Search(Passes& all, RowPasses* rows, const Options& options, const RidgeOptions& ridge)
      : form_(all, options), rows_(rows), options_(options), ridge_(ridge), k_(all.rows().y.cols) {
    if (ridge.validation != Validation::k_fold || ridge.penalties.empty() || ridge.keep_path)
      spectrum_.emplace(form_, ridge.standardize);
    out_.penalties = ridge.penalties.empty() ? usual_penalties(spectrum_->squares) : ridge.penalties;
    const auto each = static_cast<double>(ridge.keep_path ? all.rows().x.cols + 2 : 2);
    check_memory(each * static_cast<double>(out_.penalties.size() * k_), all.rows());
    scores_ = Matrix::Zero(k_, std::ssize(out_.penalties));
  }

  /// What a fold's rows say of the fits to `training`. `test` holds those rows of [1 X Y], each times the root of its
  /// weight, or any factor of them.
  [[nodiscard]] Fold score_fold(Passes& training, const Matrix& test) const {
    ClosedForm form(training, options_);
    std::optional<Spectrum> spectrum;
    // It costs as much as this many separate fits.
    const Index break_even = form.basis.links.empty() && !is_wide(training.rows()) ? 4 + form.moments.features / 24 : 1;
    if (scores_.cols() > break_even) spectrum.emplace(form, ridge_.standardize);
    const auto model_at = [&](double penalty) {
      return spectrum ? spectrum->model(penalty) : form.solve({penalty, ridge_.standardize}, first_indices(k_));
    };
    const Index p = test.cols() - k_;
    const Index batch = std::max(Index{1}, 256 / k_);
    Fold fold{Matrix(k_, scores_.cols()), Vector(k_), test.col(0).squaredNorm()};
    for (Index first = 0; first < scores_.cols(); first += batch) {
      const Index count = std::min(batch, scores_.cols() - first);
      Matrix models(p, count * k_);
      for (Index l = 0; l < count; ++l)
        models.middleCols(l * k_, k_) = to_coefficients(model_at(out_.penalties[first + l]), p - 1);
      const Matrix residuals =
          test.rightCols(k_).replicate(1, count) - product(test.leftCols(p), models, training.threads());
      fold.squares.middleCols(first, count) = residuals.colwise().squaredNorm().reshaped(k_, count);
    }
    for (Index t = 0; t < k_; ++t) {
      const auto y = test.col(p + t);
      fold.variances[t] = (y - test.col(0) * (test.col(0).dot(y) / fold.weight)).squaredNorm() / fold.weight;
    }
    return fold;
  }

  void add(const Fold& fold) {
    scores_ += fold.squares;
    tested_ += fold.weight;
    for (const double sum : fold.squares.reshaped()) out_.fold_scores.push_back(sum / fold.weight);
    out_.fold_variances.insert(out_.fold_variances.end(), fold.variances.begin(), fold.variances.end());
  }

  RidgeResult finish() {
    if (ridge_.validation == Validation::k_fold) scores_ /= tested_;
    if (ridge_.validation == Validation::generalized) score_generalized();
    if (ridge_.validation == Validation::leave_one_out) score_leaving_one_out();
    out_.scores = to_vector(scores_);
    for (std::size_t l = 0; l < out_.penalties.size() && ridge_.keep_path; ++l) {
      const Model model = spectrum_->model(out_.penalties[l]);
      out_.path.coefficients.insert(out_.path.coefficients.end(), model.coefficients.begin(), model.coefficients.end());
      out_.path.intercepts.insert(out_.path.intercepts.end(), model.intercepts.begin(), model.intercepts.end());
    }
    choose();
    return std::move(out_);
  }

 private:
  void score_generalized() {
    const auto n = static_cast<double>(form_.passes.weight_totals().rows);
    const double spare = n - static_cast<double>(spectrum_->squares.size()) - (options_.intercept ? 1 : 0);
    for (Index l = 0; l < scores_.cols(); ++l) {
      const double penalty = out_.penalties[l];
      const double free = (spare + (penalty / (spectrum_->squares.array() + penalty)).sum()) / n;
      const Vector squares = spectrum_->residual_squares(penalty);
      for (Index t = 0; t < k_; ++t)
        scores_(t, l) = free > 0 ? spectrum_->to_mean(squares[t], t) / free / free : kUnknown;
    }
  }

  void score_leaving_one_out() {
    if (rows_ == nullptr) fail(kCode, "leave-one-out needs the rows, and an accumulator has only their sums");
    if (form_.passes.weight_totals().rows < 2)
      fail(ErrorCode::invalid_data, "leave-one-out needs two rows of positive weight");
    Indices order = first_indices(scores_.cols());
    std::ranges::stable_sort(order, {}, [&](Index l) { return out_.penalties[l]; });
    scores_(Eigen::all, order) =
        leave_one_out_scores(*spectrum_, *rows_, to_vector(Vector::Map(out_.penalties.data(), scores_.cols())(order)));
  }

  /// The path's own models are as accurate as QR's. The chosen ones take the whole ladder.
  void choose() {
    const auto [least, most] = std::ranges::minmax(out_.penalties);
    for (Index t = 0; t < k_; ++t) {
      const Eigen::ArrayXd scores = ridge_.per_target ? Vector(scores_.row(t)) : Vector(scores_.colwise().sum());
      Index best = 0;
      if (scores.isNaN().select(INFINITY, scores).minCoeff(&best) == INFINITY && least < most) {
        fail(ErrorCode::overflow, "no penalty has a finite score: rescale y, or add rows");
      }
      const double chosen = out_.chosen.emplace_back(out_.penalties[best]);
      out_.at_edge = out_.at_edge || (least < most && chosen > 0 && (chosen == least || chosen == most));
    }
    const Index d = form_.moments.features;
    Model model{std::vector<double>(d * k_), std::vector<double>(k_)};
    for (const auto& [penalty, targets] : places_of(out_.chosen)) {
      const Model part = form_.solve({penalty, ridge_.standardize}, targets);
      Matrix::Map(model.coefficients.data(), d, k_)(Eigen::all, targets) =
          Matrix::Map(part.coefficients.data(), d, std::ssize(targets));
      Vector::Map(model.intercepts.data(), k_)(targets) = Vector::Map(part.intercepts.data(), std::ssize(targets));
    }
    static_cast<Result&>(out_) = form_.result(std::move(model));
  }

  ClosedForm form_;
  std::optional<Spectrum> spectrum_;  // Unless only the folds need one.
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

/// From the columns of [s X Y] on the host.
Rows rows_of(const Eigen::Ref<const Matrix>& table, Index targets) {
  const MatrixView all = view_of_dense(table);
  return {all.slice_cols(1, all.cols - 1 - targets), all.slice_cols(all.cols - targets, targets), all.slice_cols(0, 1)};
}

Indices fold_labels(RowPasses& passes, const RidgeOptions& ridge) {
  if (ridge.validation != Validation::k_fold) return {};
  if (passes.is_labelled()) return passes.all_labels();
  Indices labels;
  for (const Range& fold : consecutive_folds(passes.rows().count(), ridge.folds))
    labels.insert(labels.end(), fold.count, fold.first);
  return labels;
}

/// With few rows, the rows are smaller than a tally. Each fold is fitted on a copy in which it has no weight.
RidgeResult search_on_rows(RowPasses& passes, const Options& options, const RidgeOptions& ridge,
                           const Indices& labels) {
  Search search(passes, &passes, options, ridge);
  if (ridge.validation != Validation::k_fold) return search.finish();
  const Index n = passes.rows().count();
  const std::vector<double> values = passes.sample(first_indices(n));
  const auto all = Matrix::Map(values.data(), n, passes.rows().columns());
  std::map<Index, Indices> folds;
  for (Index i = 0; i < n; ++i) {
    if (all(i, 0) > 0) folds[labels[i]].push_back(i);
  }
  check_folds(std::ssize(folds));
  for (const auto& [label, rows] : folds) {
    Vector weights = all.col(0);
    weights(rows).setZero();
    Rows training = rows_of(all, passes.rows().y.cols);
    training.weights.data = weights.data();
    LocalPasses local(Device::cpu(passes.threads()), training, Work::reading);
    RowPasses rest(local);
    Matrix test = all(rows, Eigen::all);
    const Vector roots = test.col(0).cwiseSqrt();
    test.col(0).setOnes();
    search.add(search.score_fold(rest, roots.asDiagonal() * test));
  }
  return search.finish();
}

/// A rotation of the columns changes no score, and leaves only as many of them as there are rows.
std::optional<RidgeResult> search_rotated(RowPasses& passes, const Options& options, const RidgeOptions& ridge,
                                          const Indices& labels) {
  constexpr double kMostCondition = 300;  // Scores err by its square times the roundoff.
  if (ridge.standardize || ridge.keep_path) return std::nullopt;
  const RowSpace space(passes, options);
  if (!space.is_regular() || !space.has_every_row() || space.condition() > kMostCondition) return std::nullopt;
  const Matrix table = space.rotated();
  LocalPasses local(Device::cpu(passes.threads()), rows_of(table, passes.rows().y.cols), Work::reading);
  RowPasses rotated(local);
  RidgeResult found = search_on_rows(rotated, options, ridge, labels);
  std::optional<Result> best = space.solve(found.chosen);
  if (!best) return std::nullopt;
  static_cast<Result&>(found) = std::move(*best);
  return found;
}

/// The fold's rows of [1 X Y], as far as sums of squares can tell.
Matrix factor_of(const StreamingQr& fold) {
  const Index m = fold.columns();
  Matrix factor = Matrix::Zero(1 + m, 1 + m);
  factor.row(0) << 1, rounded(fold.mean).transpose();
  factor.row(0) *= std::sqrt(rounded(fold.weight));
  factor.bottomRightCorner(m, m) = fold.r();
  return factor;
}

}  // namespace

RidgeResult fit_ridge(const std::vector<StreamingQr>& folds, Index features, RowPasses* rows, const Options& options,
                      const RidgeOptions& ridge) {
  check_ridge(options, ridge);
  const Index m = folds[0].columns();
  const int threads = Lease::threads_of(options.device);
  std::vector<StreamingQr> from(folds.size() + 1, StreamingQr(m));  // Each fold, with all that follow it.
  for (std::size_t i = folds.size(); i-- > 0;) (from[i] = from[i + 1]).merge(folds[i], threads);
  if (from[0].empty() && rows != nullptr) throw NoWeight();
  FactorPasses all(from[0], features, threads, rows);
  Search search(all, rows, options, ridge);
  if (ridge.validation != Validation::k_fold) return search.finish();

  check_folds(std::ranges::count(folds, false, &StreamingQr::empty));
  // Each fold's decomposition is mostly serial, so folds go side by side.
  const double work = std::pow(m, 3) + static_cast<double>(m * m * std::ssize(ridge.penalties));
  Index side_by_side = work < 3e4 ? 1 : std::min<Index>(threads, std::ssize(folds));
  while (side_by_side > 1 && !fits_memory(4 * workspace_of_folds(std::ssize(folds), side_by_side, m)))
    side_by_side /= 2;
  StreamingQr before(m);
  for (Index first = 0; first < std::ssize(folds); first += side_by_side) {
    const Index count = std::min(side_by_side, std::ssize(folds) - first);
    std::vector<StreamingQr> befores;
    for (Index i = first; i < first + count; ++i) {
      befores.push_back(before);
      if (i + 1 < std::ssize(folds)) before.merge(folds[i], threads);
    }
    std::vector<std::optional<Fold>> scored(count);
    for_each_part(static_cast<int>(count), [&](int part) {
      const Index i = first + part;
      if (folds[i].empty()) return;
      const int own = count == 1 ? threads : 1;
      from[i + 1].merge(befores[part], own);
      FactorPasses training(from[i + 1], features, own);
      scored[part] = search.score_fold(training, factor_of(folds[i]));
    });
    for (const std::optional<Fold>& fold : scored) {
      if (fold) search.add(*fold);
    }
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
    if (is_wide(rows)) {
      const Indices labels = fold_labels(passes, ridge);
      std::optional<RidgeResult> found = search_rotated(passes, options, ridge, labels);
      return found ? std::move(*found) : search_on_rows(passes, options, ridge, labels);
    }
    const bool labelled = passes.is_labelled() && ridge.validation == Validation::k_fold;
    const bool consecutive = ridge.validation == Validation::k_fold && !labelled;
    const std::vector<Range> ranges =
        consecutive ? consecutive_folds(rows.count(), ridge.folds) : std::vector<Range>{{0, rows.count()}};
    check_memory(workspace_of_folds(std::ssize(ranges), 1, rows.columns()), rows);
    return fit_ridge(labelled ? passes.tally_labels() : passes.tally_ranges(ranges, true), rows.x.cols, &passes,
                     options, ridge);
  });
}

}  // namespace linreg
