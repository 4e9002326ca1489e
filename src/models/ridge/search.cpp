#include "models/ridge/search.hpp"

#include "base/interrupt.hpp"
#include "data/checks.hpp"
#include "models/descent/objective.hpp"
#include "models/ridge/leave_one_out.hpp"

namespace linreg {
namespace {

constexpr int kUsualPenalties = 50;
/// So many models are multiplied with a fold at a time, which bounds the memory that their predictions take.
constexpr Index kModelsPerBatch = 256;

/// From one that changes the fit by a ten-thousandth, to one that leaves a hundredth of it.
std::vector<double> usual_penalties(const Vector& squares) {
  const double least = squares.size() > 0 ? 1e-4 * squares.minCoeff() : 1;
  const double most = squares.size() > 0 ? 1e2 * squares.maxCoeff() : 1;
  return to_vector(Eigen::ArrayXd::LinSpaced(kUsualPenalties, std::log(least), std::log(most)).exp());
}

template <class F>
void for_each_batch(std::span<const double> penalties, Index targets, F visit) {
  const Index batch = penalties_per_batch(kModelsPerBatch, targets);
  for (Index first = 0; first < std::ssize(penalties); first += batch) {
    poll_interrupt();
    visit(first, penalties.subspan(first, std::min(batch, std::ssize(penalties) - first)));
  }
}

void append(Model& to, const Model& more) {
  to.coefficients.insert(to.coefficients.end(), more.coefficients.begin(), more.coefficients.end());
  to.intercepts.insert(to.intercepts.end(), more.intercepts.begin(), more.intercepts.end());
}

/// The sum of the squares of each column of X `models` less its target, for each target and penalty.
Matrix squared_errors(const DenseMatrix& x, const MatrixRef& y, const MatrixRef& models) {
  const DenseMatrix sums = x.backend().allocate(models.cols, 1);
  x.backend().run(unified::ColumnSquares{product(x, models), sums, y});
  return to_host(sums).reshaped(y.cols, models.cols / y.cols);
}

/// Scores the path of a spectrum whose columns are all independent or constant. No model leaves the backend.
Matrix score_on_backend(const Spectrum& spectrum, const DenseMatrix& test, std::span<const double> penalties) {
  Backend& backend = test.backend();
  const Moments& moments = spectrum.form.moments;
  const Index k = moments.targets();
  Indices columns = spectrum.form.basis.kept.columns();
  const Index rank = std::ssize(columns);
  for (Index t = 0; t < k; ++t) columns.push_back(moments.features + t);

  // In the frame of the training rows, and about their centres, the models need no intercept.
  const DenseMatrix centred = backend.allocate(test.rows, rank + k);
  const Vector scales = Vector::NullaryExpr(rank + k, [&](Index i) { return moments.scale(columns[i]); });
  const Vector centres = Vector::NullaryExpr(rank + k, [&](Index i) { return rounded(moments.centre(columns[i])); });
  backend.run(unified::Gather{test.columns(1, test.cols - 1), centred, {}, Selected(backend, columns, scales)});
  backend.gemm(-1, test.col(0), lend(backend, centres).transposed(), 1, centred);

  Matrix squares(k, penalties.size());
  for_each_batch(penalties, k, [&](Index first, std::span<const double> some) {
    squares.middleCols(first, std::ssize(some)) =
        squared_errors(centred.share(centred.columns(0, rank)), centred.columns(rank, k), spectrum.slopes(some));
  });
  const auto units = scales.tail(k).cwiseInverse().eval();
  return units.asDiagonal() * (units.asDiagonal() * squares);
}

}  // namespace

Search::Search(Passes& all, RowPasses* rows, const Options& options, const RidgeOptions& ridge)
    : form_(all, options), rows_(rows), options_(options), ridge_(ridge), k_(all.rows().y.cols) {
  if (ridge.validation != Validation::k_fold || ridge.penalties.empty() || ridge.keep_path)
    spectrum_.emplace(form_, ridge.standardize);
  out_.penalties = ridge.penalties.empty() ? usual_penalties(spectrum_->squares) : ridge.penalties;
  const auto each = static_cast<double>(ridge.keep_path ? all.rows().x.cols + 2 : 2);
  check_memory(each * static_cast<double>(out_.penalties.size() * k_), all.rows());
  scores_ = Matrix::Zero(k_, std::ssize(out_.penalties));
}

FoldScore Search::score_fold(Passes& training, const DenseMatrix& test) const {
  Backend& backend = test.backend();
  ClosedForm form(training, options_);
  const bool independent = form.basis.links.empty();
  // A spectrum costs as much as this many separate fits.
  const Index break_even = independent && !is_wide(training.rows()) ? 4 + form.moments.features / 24 : 1;
  std::optional<Spectrum> spectrum;
  if (scores_.cols() > break_even) spectrum.emplace(form, ridge_.standardize);

  const Index p = test.cols - k_;
  FoldScore fold{Matrix(k_, scores_.cols()), Vector(k_)};
  if (spectrum && independent) {
    fold.squares = score_on_backend(*spectrum, test, out_.penalties);
  } else {
    for_each_batch(out_.penalties, k_, [&](Index first, std::span<const double> some) {
      Model models = spectrum ? spectrum->models(some) : Model();
      for (std::size_t l = 0; l < some.size() && !spectrum; ++l)
        append(models, form.solve({some[l], ridge_.standardize}, first_indices(k_)));
      fold.squares.middleCols(first, std::ssize(some)) = squared_errors(
          test.share(test.columns(0, p)), test.columns(p, k_), upload(backend, to_coefficients(models, p - 1)));
    });
  }

  const DenseMatrix targets = backend.download(test.share(test.columns(p, k_)));
  const Vector roots = to_host(test.share(test.col(0)));
  fold.weight = roots.squaredNorm();
  for (Index t = 0; t < k_; ++t) {
    const Vector y = map_of(targets).col(t);
    fold.variances[t] = (y - roots * (roots.dot(y) / fold.weight)).squaredNorm() / fold.weight;
  }
  return fold;
}

void Search::add(const FoldScore& fold) {
  scores_ += fold.squares;
  tested_weight_ += fold.weight;
  for (const double sum : fold.squares.reshaped()) out_.fold_scores.push_back(sum / fold.weight);
  out_.fold_variances.insert(out_.fold_variances.end(), fold.variances.begin(), fold.variances.end());
}

RidgeResult Search::finish() {
  if (ridge_.validation == Validation::k_fold) scores_ /= tested_weight_;
  if (ridge_.validation == Validation::generalized) score_generalized();
  if (ridge_.validation == Validation::leave_one_out) score_leaving_one_out();
  out_.scores = to_vector(scores_);
  if (ridge_.keep_path) {
    for_each_batch(out_.penalties, k_,
                   [&](Index /*first*/, std::span<const double> some) { append(out_.path, spectrum_->models(some)); });
  }
  choose();
  return std::move(out_);
}

/// Generalized cross-validation (Golub, Heath and Wahba, 1979).
void Search::score_generalized() {
  const auto n = static_cast<double>(form_.passes.weight_totals().rows);
  const Matrix squares = spectrum_->added_squares(out_.penalties).colwise() + form_.residual_squares();
  const double spare = n - static_cast<double>(spectrum_->squares.size()) - (options_.intercept ? 1 : 0);
  for (Index l = 0; l < scores_.cols(); ++l) {
    const double penalty = out_.penalties[l];
    const double free = (spare + (penalty / (spectrum_->squares.array() + penalty)).sum()) / n;
    for (Index t = 0; t < k_; ++t)
      scores_(t, l) = free > 0 ? spectrum_->to_mean(squares(t, l), t) / free / free : kUnknown;
  }
}

void Search::score_leaving_one_out() {
  if (rows_ == nullptr)
    fail(ErrorCode::invalid_argument, "leave-one-out needs the rows, and an accumulator has only their sums");
  if (form_.passes.weight_totals().rows < 2)
    fail(ErrorCode::invalid_data, "leave-one-out needs two rows of positive weight");
  Indices order = first_indices(scores_.cols());
  std::ranges::stable_sort(order, {}, [&](Index l) { return out_.penalties[l]; });
  scores_(Eigen::all, order) =
      leave_one_out_scores(*spectrum_, *rows_, to_vector(Vector::Map(out_.penalties.data(), scores_.cols())(order)));
}

/// The path's own models are as accurate as QR's. The chosen ones take the whole ladder.
void Search::choose() {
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

}  // namespace linreg
