#include "models/ridge/search.hpp"

#include "base/interrupt.hpp"
#include "models/descent/objective.hpp"
#include "models/ridge/chosen_fits.hpp"
#include "models/ridge/leave_one_out.hpp"
#include "solve/dual_equations.hpp"

namespace linreg {
namespace {

/// So many models are multiplied with a fold at a time, which bounds the memory that their predictions take.
constexpr Index kModelsPerFoldProduct = 256;
/// What centring leaves of a constant, as a share of its length.
constexpr double kCentredConstantShare = 4 * kRoundoff;

template <class F>
void for_each_batch(std::span<const double> penalties, Index targets, F visit) {
  const Index batch = penalties_per_batch(kModelsPerFoldProduct, targets);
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
Matrix score_on_backend(const Spectrum& spectrum, const DenseMatrix& test, const Scoreboard& board) {
  const std::span<const double> penalties = board.penalties();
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
  const auto units = board.scales().cwiseQuotient(scales.tail(k)).eval();
  return units.asDiagonal() * (units.asDiagonal() * squares);
}

}  // namespace

Search::Search(Passes& all, RowPasses* rows, const Options& options, const RidgeOptions& ridge)
    : form_(all, options),
      rows_(rows),
      options_(options),
      ridge_(ridge),
      k_(all.rows().y.cols),
      spectrum_(spectrum_if_needed()),
      board_(ridge, ridge.penalties.empty() ? usual_penalties(spectrum_->ordinary_squares()) : ridge.penalties,
             target_scales(form_.moments), all.rows()) {}

std::optional<Spectrum> Search::spectrum_if_needed() {
  const bool scores_all = !has_folds(ridge_) && ridge_.validation != Validation::none;
  if (!scores_all && !ridge_.penalties.empty() && !ridge_.keep_path) return std::nullopt;
  return std::optional<Spectrum>(std::in_place, form_, ridge_.standardize, ridge_.penalties);
}

FoldScore Search::score_fold(Passes& training, const DenseMatrix& test) const {
  Backend& backend = test.backend();
  const std::span<const double> penalties = board_.penalties();
  ClosedForm form(training, options_);
  const bool independent = form.basis.links.empty();
  // A spectrum costs as much as this many separate fits.
  const Index break_even = independent && !is_wide(training.rows()) ? 4 + form.moments.features / 24 : 1;
  std::optional<Spectrum> spectrum;
  if (std::ssize(penalties) > break_even) spectrum.emplace(form, ridge_.standardize, penalties);

  const Index p = test.cols - k_;
  const DenseMatrix y = scaled(test.share(test.columns(p, k_)), {}, board_.scales());
  FoldScore fold{Matrix(k_, penalties.size()), Vector(k_)};
  if (spectrum && independent) {
    fold.squares = score_on_backend(*spectrum, test, board_);
  } else {
    for_each_batch(penalties, k_, [&](Index first, std::span<const double> some) {
      Model models = spectrum ? spectrum->models(some) : Model();
      for (std::size_t l = 0; l < some.size() && !spectrum; ++l)
        append(models, form.solve({some[l], ridge_.standardize}, first_indices(k_)));
      const Vector scales = board_.scales().replicate(std::ssize(some), 1);
      fold.squares.middleCols(first, std::ssize(some)) = squared_errors(
          test.share(test.columns(0, p)), y, upload(backend, to_coefficients(models, p - 1) * scales.asDiagonal()));
    });
  }

  const DenseMatrix targets = backend.download(y);
  const Vector roots = to_host(test.share(test.col(0)));
  fold.weight = roots.squaredNorm();
  for (Index t = 0; t < k_; ++t) {
    const Vector own = map_of(targets).col(t);
    const double variation = (own - roots * (roots.dot(own) / fold.weight)).squaredNorm();
    fold.variances[t] = std::sqrt(variation) > kCentredConstantShare * own.norm() ? variation / fold.weight : 0;
  }
  return fold;
}

RidgeResult Search::finish() {
  if (ridge_.validation == Validation::generalized) board_.set(score_generalized());
  if (ridge_.validation == Validation::leave_one_out) board_.set(score_leaving_one_out());
  RidgeResult found = std::move(board_).choose();
  if (ridge_.keep_path) {
    for_each_batch(found.penalties, k_,
                   [&](Index /*first*/, std::span<const double> some) { append(found.path, spectrum_->models(some)); });
  }
  static_cast<Result&>(found) = fit(found.chosen);
  return found;
}

Matrix Search::score_generalized() {
  const Index n = form_.passes.weight_totals().rows;
  const Index spare = n - spectrum_->squares.size() - (options_.intercept ? 1 : 0);
  Matrix scores = spectrum_->added_squares(board_.penalties()).colwise() + form_.residual_squares();
  for (Index l = 0; l < scores.cols(); ++l)
    scores.col(l) *= generalized_inflation(spectrum_->squares, board_.penalties()[l], n, spare) / form_.moments.weight;
  return scores;
}

Matrix Search::score_leaving_one_out() {
  if (rows_ == nullptr)
    fail(ErrorCode::invalid_argument, "leave-one-out needs the rows, and an accumulator has only their sums");
  if (form_.passes.weight_totals().rows < 2)
    fail(ErrorCode::invalid_data, "leave-one-out needs two rows of positive weight");
  return leave_one_out_scores(*spectrum_, *rows_, board_.penalties());
}

/// The path's own models are as accurate as QR's. The chosen ones take the whole ladder.
Result Search::fit(std::span<const double> chosen) {
  const Index d = form_.moments.features;
  Model model{std::vector<double>(d * k_), std::vector<double>(k_)};
  for (const auto& [penalty, targets] : places_of(chosen))
    place_fits(form_.solve({penalty, ridge_.standardize}, targets), targets, model);
  return form_.result(std::move(model));
}

}  // namespace linreg
