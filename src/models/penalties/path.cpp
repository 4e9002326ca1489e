#include "models/penalties/path.hpp"

#include "base/parallel.hpp"
#include "data/lease.hpp"
#include "models/penalties/active_set.hpp"
#include "models/penalties/screening.hpp"

namespace linreg::penalties {
namespace {

/// Fenchel's duality gap at the dual point s r, where s <= 1 is the largest factor that makes it feasible (Kim, Koh,
/// Lustig, Boyd and Gorinevsky, 2007). It is a sum of terms that are not negative, so nothing large cancels.
double duality_gap(const Terms& terms, const Solution& at) {
  const Vector& v = at.coefficients;
  const Vector& g = at.gradient;
  double s = 1;
  for (Index j = 0; j < v.size(); ++j) {
    const Term& term = terms[j];
    const bool is_stopped = v[j] == (g[j] > 0 ? term.lower : term.upper);
    if (term.l2 == 0 && term.l1 > 0 && !is_stopped && s * std::abs(g[j]) > term.l1) s = term.l1 / std::abs(g[j]);
  }
  double gap = (1 - s) * (1 - s) * at.squares / 2;
  for (Index j = 0; j < v.size(); ++j) {
    const double best = terms[j].l2 > 0 ? terms[j].minimiser(s * g[j]) : terms[j].rest();
    if (best != v[j]) gap += std::max(0.0, terms[j].value(v[j]) - terms[j].value(best) + s * g[j] * (v[j] - best));
  }
  return gap;
}

/// One target's path, as it is found.
struct Job {
  Job(const Design& design, const PathRequest& request, Index target)
      : terms(request.terms(target)),
        start(design.features()),
        path{Matrix(design.features(), request.strengths.size()), Vector(request.strengths.size()), {}} {
    for (Index j = 0; j < start.size(); ++j)
      start[j] = request.start.size() > 0 ? request.start(j, target) : terms[j].rest();
  }

  void record(Index point, const Terms& scaled, const Solution& solution) {
    path.coefficients.col(point) = solution.coefficients;
    path.gaps[point] = duality_gap(scaled, solution);
    path.gradient = solution.gradient;
  }

  Terms terms;
  Vector start;
  Path path;
};

using Take = std::function<void(Index, const Path&)>;

/// With all columns at hand. Returns the targets that need a factor.
Indices solve_whole(const Design& design, const PathRequest& request, const Workers& workers, const Indices& targets,
                    const Take& take) {
  // A thread repays waking it for about this many multiplications.
  constexpr double kWorkForThread = 3e5;
  const Index d = design.features();
  const Index count = std::ssize(targets);
  const Matrix values = design.factor ? design.factor->columns(first_indices(d)) : Matrix();
  const Columns columns{design.factor ? values : design.gram, !design.factor, design.lengths.head(d)};
  const double work = static_cast<double>(count * std::ssize(request.strengths)) * std::pow(d + 30, 2);
  const auto parts =
      static_cast<int>(std::clamp<double>(work / kWorkForThread, 1, std::min<double>(workers.threads, count)));
  const std::unique_ptr<Backend> one_thread = parts > 1 ? make_host_backend(1) : nullptr;

  std::vector<char> is_done(count);
  for_each_part(parts, [&](int part) {
    std::optional<ActiveSet> solver;
    for (Index i = part; i < count; i += parts) {
      const Index t = targets[i];
      if (!solver) solver.emplace(columns, one_thread ? *one_thread : workers.host, workers.rank_tolerance);
      Job job(design, request, t);
      solver->reset(job.start, -(design.factor ? design.factor->columns({d + t}) : Matrix(design.cross.col(t))),
                    design.lengths[d + t]);
      try {
        for (Index point = 0; point < std::ssize(request.strengths); ++point) {
          const Terms terms = scaled(job.terms, request.strengths[point]);
          solver->solve(terms);
          job.record(point, terms, {solver->coefficients(), solver->gradient(), solver->squares()});
        }
      } catch (const NeedsColumns&) {
        return;  // The other targets are likely to fail too.
      }
      job.path.steps = solver->take_steps();
      take(t, job.path);
      is_done[i] = 1;
    }
  });
  Indices left;
  for (Index i = 0; i < count; ++i) {
    if (is_done[i] == 0) left.push_back(targets[i]);
  }
  return left;
}

}  // namespace

void solve_paths(Design& design, const PathRequest& request, const Workers& workers, const Take& take) {
  Indices targets = first_indices(design.targets());
  if (!design.factor && workers.rank_tolerance < Face::kLeastGramPivot)
    targets = solve_whole(design, request, workers, targets, take);
  if (targets.empty()) return;
  if (!design.factor) design.factor = design.find_factor();
  if (!design.factor->is_screened()) {
    solve_whole(design, request, workers, targets, take);
    return;
  }
  for (const Index t : targets) {
    Job job(design, request, t);
    job.path.steps = solve_screened(
        design, t, job.terms, request.strengths, job.start, workers,
        [&](Index point, const Terms& terms, const Solution& solution) { job.record(point, terms, solution); });
    take(t, job.path);
  }
}

}  // namespace linreg::penalties
