// The lasso and the elastic net: their grid of penalties, their paths, and the choice among them.
#include <atomic>
#include <numeric>

#include "data/checks.hpp"
#include "models/penalties/bounds.hpp"
#include "models/penalties/centred_rows.hpp"
#include "models/penalties/penalties.hpp"
#include "models/penalties/validation.hpp"
#include "models/ridge/folds.hpp"

namespace linreg {
namespace penalties {
namespace {

/// scikit-learn's grid where no penalty changes the fit.
constexpr double kIdlePenalty = 1e-15;

/// Points are numbered as in `LassoResult::penalties`.
class Lasso {
 public:
  Lasso(const Rows& shape, const Options& options, const LassoOptions& lasso, bool has_folds)
      : lasso_(lasso),
        d_(shape.x.cols),
        k_(shape.y.cols),
        bounds_(lasso.lower, lasso.upper, lasso.positive, d_, k_),
        factors_(lasso.penalty_factors, "a penalty factor", 1, d_, k_, 0, kInfinity),
        ratios_(lasso.l1_ratios.empty() ? std::vector{1.0} : lasso.l1_ratios),
        length_(lasso.penalties.empty() ? lasso.path_length : std::ssize(lasso.penalties)) {
    check_has_features(d_, "a lasso has nothing to penalise");
    if (options.ridge != 0)
      fail(ErrorCode::invalid_argument, "a lasso takes no ridge: give an l1 ratio below 1, for the elastic net");
    check_range(lasso.penalties, "a penalty", 0, kLargestNumber);
    check_range(ratios_, "an l1 ratio", 0, 1);
    if (ratios_.size() > 1 && !has_folds)
      fail(ErrorCode::invalid_argument, "several l1 ratios need folds to choose between them");
    if (lasso.penalties.empty()) {
      if (length_ < 1) fail(ErrorCode::invalid_argument, "a path cannot have ", length_, " penalties");
      if (!(lasso.path_ratio > 0 && lasso.path_ratio <= 1))
        fail(ErrorCode::invalid_argument,
             "the ratio of a path's last penalty to its first must be above 0 and at most 1, not ", lasso.path_ratio);
      if (std::ranges::min(ratios_) == 0)
        fail(ErrorCode::invalid_argument,
             "with an l1 ratio of 0 no penalty makes the coefficients zero, so the penalties must be given");
    }
    const double points = static_cast<double>(length_) * static_cast<double>(ratios_.size());
    const double kept = !has_folds || lasso.keep_path ? static_cast<double>(k_) : 0;
    check_memory(points * (static_cast<double>(d_) * (2 + kept) + 8 * static_cast<double>(k_)), shape);
  }

  /// Sets the penalties, which the folds share with all rows.
  void make_grid(Design& whole, const Workers& workers) {
    const double steepest = lasso_.penalties.empty() ? least_zeroing_penalty(whole, workers) : 0;
    for (const double ratio : ratios_) {
      for (Index l = 0; l < length_; ++l) {
        const double share = static_cast<double>(l) / static_cast<double>(std::max(Index{1}, length_ - 1));
        out_.penalties.push_back(!lasso_.penalties.empty() ? lasso_.penalties[l]
                                 : steepest > 0            ? steepest / ratio * std::pow(lasso_.path_ratio, share)
                                                           : kIdlePenalty);
      }
    }
    order_ = first_indices(length_);
    std::ranges::stable_sort(order_, std::greater(), [&](Index l) { return out_.penalties[l]; });
  }

  [[nodiscard]] ScoreFold scorer() const {
    return [this](Design& training, const Design& test, const Workers& workers) {
      Matrix scores(k_, out_.penalties.size());
      for (Index first = 0; first < scores.cols(); first += length_) {
        const Indices points = descending(first);
        solve_paths(training, request(training.units, points), workers, [&](Index t, const Path& path) {
          scores(t, points) = test_errors(training.units, test, t, path.coefficients, workers.host).transpose();
        });
      }
      return scores;
    };
  }

  /// Without folds: the whole path, and its last fit.
  LassoResult finish(Design& whole, const Workers& workers) {
    keep_paths(whole, workers);
    return with_fit_at(order_.back());
  }

  LassoResult finish(Design& whole, const Workers& workers, const std::vector<Matrix>& folds) {
    const auto [best, sparser] = choose(folds);
    Index place_of_best = best;
    Index place_of_sparser = sparser;
    if (lasso_.keep_path) {
      keep_paths(whole, workers);
    } else {
      place_of_sparser = 0;
      place_of_best = 1;
      make_room(2);
      fit(whole, workers, {sparser, best}, {place_of_sparser, place_of_best});
    }
    out_.penalty_1se = out_.penalties[sparser];
    out_.model_1se = model_at(place_of_sparser);
    LassoResult result = with_fit_at(best, place_of_best);
    if (!lasso_.keep_path) {
      result.path = {};
      result.path_gaps = {};
    }
    const auto [least, most] = std::ranges::minmax(std::span(result.penalties).subspan(best - best % length_, length_));
    const bool could_shrink = !lasso_.penalties.empty() && std::ranges::any_of(result.coefficients, std::identity());
    result.at_edge =
        least < most && ((result.penalty == least && least > 0) || (result.penalty == most && could_shrink));
    return result;
  }

 private:
  /// At alpha = 1, with both parts whole.
  [[nodiscard]] Terms terms(const Units& units, Index t) const {
    Terms found = bounds_.terms(units, t);
    for (Index j = 0; j < d_; ++j) {
      const double unit = lasso_.standardize ? 1 : units.unit(j);
      found[j].l1 = factors_.at(j, t) / unit / units.unit(d_ + t);
      found[j].l2 = factors_.at(j, t) / unit / unit;
    }
    return found;
  }

  /// The points of the ratio that starts at `first`, from its largest penalty down.
  [[nodiscard]] Indices descending(Index first) const {
    Indices points = order_;
    for (Index& point : points) point += first;
    return points;
  }

  [[nodiscard]] PathRequest request(const Units& units, const Indices& points) const {
    PathRequest wanted{[this, &units](Index t) { return terms(units, t); }, {}};
    for (const Index point : points) {
      const double ratio = ratios_[point / length_];
      wanted.strengths.push_back({out_.penalties[point] * ratio, out_.penalties[point] * (1 - ratio)});
    }
    return wanted;
  }

  /// At an l1 ratio of 1, from the slopes that are left when only the unpenalised columns are fitted.
  double least_zeroing_penalty(Design& whole, const Workers& workers) const {
    std::vector<double> needed(k_);
    const PathRequest frozen{[&](Index t) { return terms(whole.units, t); }, {{kInfinity, 0}}};
    solve_paths(whole, frozen, workers, [&](Index t, const Path& path) {
      const Terms all = frozen.terms(t);
      for (Index j = 0; j < d_; ++j) {
        if (all[j].l1 == 0) continue;
        // A coefficient that a bound holds away from zero counts as zero there.
        const double gain = all[j].times({0, 0}).gain(path.coefficients(j, 0), path.gradient[j]);
        if (gain > kSlopeNoise) needed[t] = std::max(needed[t], gain / all[j].l1);
      }
    });
    const double most = std::ranges::max(needed);
    if (!std::isfinite(most / std::ranges::min(ratios_)))
      fail(ErrorCode::overflow, "the penalties that suit X and y are too large for f64: rescale them");
    return most;
  }

  void make_room(Index points) {
    out_.path = zero_model(d_, points * k_);
    out_.path_gaps.resize(points * k_);
  }

  /// Fits all rows at some points, and writes each to its place on the path.
  void fit(Design& whole, const Workers& workers, const Indices& points, const Indices& places) {
    std::atomic<Index> steps = 0;
    solve_paths(whole, request(whole.units, points), workers, [&](Index t, const Path& path) {
      const double unit = whole.units.unit(d_ + t);
      for (Index l = 0; l < std::ssize(places); ++l) {
        bounds_.write(whole.units, t, &path.coefficients(0, l), out_.path, places[l] * k_ + t);
        out_.path_gaps[places[l] * k_ + t] = path.gaps[l] * unit * unit;
      }
      steps += path.steps;
    });
    out_.steps += steps;
  }

  void keep_paths(Design& whole, const Workers& workers) {
    make_room(std::ssize(out_.penalties));
    for (Index first = 0; first < std::ssize(out_.penalties); first += length_)
      fit(whole, workers, descending(first), descending(first));
  }

  /// The best point, and that of the one-standard-error rule (Breiman, Friedman, Olshen and Stone, 1984).
  std::pair<Index, Index> choose(const std::vector<Matrix>& folds) {
    const auto count = static_cast<double>(folds.size());
    Matrix mean = Matrix::Zero(k_, folds[0].cols());
    for (const Matrix& fold : folds) {
      mean += fold / count;
      out_.fold_scores.insert(out_.fold_scores.end(), fold.data(), fold.data() + fold.size());
    }
    const auto standard_error = [&](auto deviation_of) {
      double length = 0;
      for (const Matrix& fold : folds) length = std::hypot(length, deviation_of(fold));
      return length / std::sqrt(count * (count - 1));
    };
    out_.scores = to_vector(mean);
    for (Index i = 0; i < mean.size(); ++i)
      out_.score_errors.push_back(standard_error([&](const Matrix& fold) { return fold(i) - mean(i); }));

    const Vector overall = mean.colwise().mean();
    Index best = order_[0];
    for (Index first = 0; first < overall.size(); first += length_) {
      for (const Index point : descending(first)) best = overall[point] < overall[best] ? point : best;
    }
    const double allowed =
        overall[best] + standard_error([&](const Matrix& fold) { return fold.col(best).mean() - overall[best]; });
    const Indices rivals = descending(best - best % length_);
    return {best, *std::ranges::find_if(rivals, [&](Index point) { return overall[point] <= allowed; })};
  }

  [[nodiscard]] Model model_at(Index place) const {
    const auto part = [&](const std::vector<double>& all, Index size) {
      return std::vector(all.begin() + place * size, all.begin() + (place + 1) * size);
    };
    return {part(out_.path.coefficients, d_ * k_), part(out_.path.intercepts, k_)};
  }

  LassoResult with_fit_at(Index point, std::optional<Index> on_path = {}) {
    const Index place = on_path.value_or(point);
    static_cast<Model&>(out_) = model_at(place);
    out_.duality_gaps.assign(out_.path_gaps.begin() + place * k_, out_.path_gaps.begin() + (place + 1) * k_);
    out_.penalty = out_.penalties[point];
    out_.l1_ratio = ratios_[point / length_];
    return std::move(out_);
  }

  const LassoOptions& lasso_;
  Index d_, k_;
  Bounds bounds_;
  ColumnList factors_;
  std::vector<double> ratios_;
  Index length_;   // Of the path of each ratio.
  Indices order_;  // The first ratio's points, from its largest penalty down.
  LassoResult out_;
};

LassoResult choose_on(TallFolds&& folds, Lasso& lasso, const Workers& workers) {
  Design whole = folds.whole();
  lasso.make_grid(whole, workers);
  return lasso.finish(whole, workers, folds.scores(lasso.scorer()));
}

/// With no penalty, it is the fit within the bounds, which is of least norm where they allow that.
LassoResult without_penalty(RowPasses& passes, const Options& options, const LassoOptions& lasso) {
  const ConstrainedResult fit = fit_constrained(passes, options, {lasso.lower, lasso.upper, lasso.positive});
  LassoResult result;
  static_cast<Model&>(result) = result.path = fit;
  result.l1_ratio = lasso.l1_ratios.empty() ? 1 : lasso.l1_ratios[0];
  result.penalties = lasso.penalties;
  result.path_gaps = result.duality_gaps = std::vector<double>(fit.intercepts.size());
  result.steps = fit.steps;
  result.passes = fit.passes;
  result.device = fit.device;
  return result;
}

}  // namespace
}  // namespace penalties

LassoResult fit_lasso(RowPasses& passes, const Options& options, const LassoOptions& lasso) {
  using penalties::Design;
  const Rows& rows = passes.rows();
  const bool has_folds = lasso.folds != 0 || passes.is_labelled();
  if (lasso.folds != 0 && passes.is_labelled())
    fail(ErrorCode::invalid_argument, "give either a number of folds or their labels, not both");
  penalties::Lasso problem(rows, options, lasso, has_folds);
  if (!has_folds && lasso.penalties == std::vector{0.0}) return penalties::without_penalty(passes, options, lasso);
  const penalties::Workers workers{passes.host(), passes.local().lease().threads(), options.rank_tolerance};
  const std::vector<Range> ranges =
      lasso.folds != 0 ? consecutive_folds(rows.count(), lasso.folds) : std::vector<Range>();
  Index reads = 0;
  LassoResult result;
  if (has_folds && rows.count() > rows.columns() && !penalties::needs_screening(passes)) {
    result = choose_on({passes, ranges, options.intercept, workers}, problem, workers);
  } else {
    Design whole = penalties::design_of(passes, options.intercept, reads);
    problem.make_grid(whole, workers);
    result = has_folds ? problem.finish(
                             whole, workers,
                             score_on_rows(passes, lasso.folds, options.intercept, workers, problem.scorer(), reads))
                       : problem.finish(whole, workers);
  }
  result.passes = passes.count() + reads;
  result.device = passes.device();
  return result;
}

LassoResult fit_lasso(std::vector<RowFactor> folds, Index features, const Options& options, const LassoOptions& lasso) {
  const Index count = std::ssize(folds);
  if (lasso.fold_labels.count != 0 || (lasso.folds != 0 && (lasso.folds != count || count == 1)))
    fail(ErrorCode::invalid_argument, "the folds must be given as accumulators, one for each");
  const auto filled = std::ranges::find(folds, false, &RowFactor::empty);
  if (filled == folds.end()) fail(ErrorCode::invalid_data, "there are no rows of positive weight");
  penalties::Lasso problem(Rows::of_shape(0, features, filled->columns() - features), options, lasso, count > 1);
  const int threads = Lease::threads_of(options.device);
  const std::unique_ptr<Backend> host = make_host_backend(threads);
  const penalties::Workers workers{*host, threads, options.rank_tolerance};
  if (count > 1) return choose_on({std::move(folds), features, options.intercept, workers}, problem, workers);
  penalties::Design whole = penalties::design_of(folds[0], features, options.intercept, *host);
  problem.make_grid(whole, workers);
  return problem.finish(whole, workers);
}

}  // namespace linreg
