#include "solve/kept_factor.hpp"

#include "base/errors.hpp"
#include "solve/least_squares.hpp"
#include "solve/wide_fit.hpp"

namespace linreg {
namespace {

/// The chosen rows of [s Y].
DenseMatrix sample_own_targets(LocalPasses& local, std::span<const Index> chosen, Memory memory) {
  const Rows& rows = local.rows();
  LocalPasses without_x(local, {Rows::of_shape(rows.count(), 0, 0).x, rows.y, rows.weights, rows.masked});
  without_x.set_first_row(local.first_row());
  return without_x.sample(chosen, memory);
}

DenseMatrix sample_targets(RowPasses& passes, const Indices& chosen, Backend& into) {
  // Other ranks may have no GPU.
  return into.hold(passes.ask<&sample_own_targets>(chosen, passes.has_team() ? Memory::host : into.memory()));
}

Moments without_targets(Moments moments) {
  moments.resize_targets(0);
  return moments;
}

Indices linked_positions(const ClosedForm& form) {
  std::vector<bool> is_linked(form.basis.kept.columns().size());
  for (const ColumnDependency& link : form.links()) {
    for (const Index position : link.support) is_linked[position] = true;
  }
  Indices positions = first_indices(std::ssize(is_linked));
  std::erase_if(positions, [&](Index position) { return !is_linked[position]; });
  return positions;
}

}  // namespace

std::span<const Responder> kept_factor_passes() {
  static constexpr std::array<Responder, 2> kPasses{respond<&sample_own_targets>,
                                                    respond<&LocalPasses::cross_products>};
  return kPasses;
}

KeptClosedForm::KeptClosedForm(ClosedForm& form, double ridge, const Lease& lease)
    : moments_(without_targets(form.moments)),
      solver_(form.solver_for({ridge})),
      minimum_norm_(moments_, solver_.columns(), form.links(), {ridge}),
      is_truncated_(form.is_truncated()),
      tolerance_(form.tolerance),
      linked_(linked_positions(form)),
      u_(lease, solver_.u()) {
  solver_.replace_u({});
  const Index p = 1 + moments_.features;
  Matrix frame(p, 2);
  frame << Vector::Map(moments_.frame.scale.data(), p), Vector::Map(moments_.frame.shift.data(), p);
  frame_ = {lease, lend(lease.backend(), frame)};
  const Indices& kept = solver_.columns();
  Matrix columns(kept.size(), 3);
  for (Index i = 0; i < columns.rows(); ++i)
    columns.row(i) << static_cast<double>(kept[i]), 1 / solver_.norm()[i], moments_.offset[kept[i]];
  columns_ = {lease, lend(lease.backend(), columns)};
}

KeptClosedForm::FirstSolution KeptClosedForm::queue_first(
    Backend& backend, const MatrixRef& sample, const MatrixRef& largest,
    const std::function<DenseMatrix(const CrossRequest&)>& pass) const {
  const Index k = sample.cols - 1;
  const MatrixRef& columns = columns_.elements();
  FirstSolution first{backend.allocate(1 + moments_.features + k, 2), {}, backend.allocate(columns.rows, k)};
  backend.run(unified::TargetFrames{sample, frame_.elements(), moments_.intercept, first.frame, largest});
  first.sums = pass({first.frame, moments_.frame.weight_scale});
  if (columns.empty()) return first;
  backend.run(unified::RightSides{first.sums, unit_columns(), columns.col(2), first.scaled});
  backend.potrs(u_.elements(), first.scaled);
  return first;
}

Matrix KeptClosedForm::measure_and_solve(RowPasses& passes, Moments& moments) const {
  Backend& backend = passes.backend();
  const Index d = moments.features;
  const Index k = passes.rows().y.cols;
  moments.resize_targets(k);

  const DenseMatrix sample = sample_targets(passes, spread_rows(passes.rows().count(), unified::kMedianRows), backend);
  for (DenseMatrix largest;;) {
    FirstSolution first = queue_first(backend, sample, largest, [&](const CrossRequest& request) {
      passes.count_reads(1);
      return passes.ask<&LocalPasses::cross_products>(request);
    });
    for (DenseMatrix* part : {&first.frame, &first.sums, &first.scaled}) {
      if (!part->empty()) *part = backend.download(*part);
    }
    backend.wait();

    bool is_in_range = true;
    for (Index t = 0; t < k; ++t) {
      const unified::TargetMoments target(first.sums, first.frame, t, moments.weight, moments.intercept);
      moments.frame.scale[1 + d + t] = target.scale;
      moments.frame.shift[1 + d + t] = target.shift;
      moments.offset[d + t] = target.offset;
      moments.norm[d + t] = target.norm;
      moments.size[d + t] = target.typical * std::sqrt(moments.weight);
      is_in_range = is_in_range && target.is_in_range;
    }
    const bool is_scanned = !largest.empty();
    if ((is_in_range || is_scanned) && map_of(first.sums).allFinite())
      return map_of(first.scaled).array().colwise() / solver_.norm().array();
    if (is_scanned)
      fail(ErrorCode::overflow, "X^T y is not finite: did X or the weights change after the factorization?");
    largest = upload(backend, Vector::Map(&passes.scan()[1 + d], k));
  }
}

void KeptClosedForm::solve(RowPasses& passes, Result& result) const {
  Moments moments = moments_;
  const Matrix solutions = measure_and_solve(passes, moments);
  TriangularFactor solver = solver_;
  solver.replace_u(u_.on(passes.backend()));
  std::vector<Regression> fits;
  static_cast<Model&>(result) = finish_fits(passes, moments, {solver, minimum_norm_, is_truncated_, false, tolerance_},
                                            solutions, first_indices(moments.targets()), fits);
  result.estimated_error = worst_error(fits, moments);
}

KeptRowSpace::KeptRowSpace(RowWeights weights, DualEquations equations, const Options& options, const Lease& lease)
    : options_(options),
      weights_(std::move(weights)),
      equations_(std::move(equations)),
      b_(lease, std::exchange(equations_.b, {})),
      u_(lease, std::exchange(equations_.u, {})) {}

KeptRowSpace::KeptRowSpace(const RowSpace& space, DualEquations equations, const Options& options, const Lease& lease)
    : KeptRowSpace(space.weights(), std::move(equations), options, lease) {
  is_truncated_ = space.is_truncated();
  if (equations_.metric.empty()) return;
  metric_ = {lease, std::exchange(equations_.metric, {})};
  compression_ = {lease, upload(lease.backend(), space.compression())};
}

DualEquations KeptRowSpace::equations(Backend& backend) const {
  DualEquations equations = equations_;
  equations.b = b_.on(backend);
  equations.u = u_.on(backend);
  equations.metric = metric_.on(backend);
  return equations;
}

Model KeptRowSpace::solve(RowPasses& passes) const {
  Backend& host = passes.host();
  const Index k = passes.rows().y.cols;
  const DenseMatrix given = sample_targets(passes, first_indices(passes.rows().count()), host);
  Matrix y(weights_.rows.size(), k);
  Vector scales(k);
  host.run(unified::GatherTargets{
      {{}, given.columns(1, k).view(Memory::host), {}}, Selected(host, weights_.rows), ref_of(y), ref_of(scales)});
  if (const ColumnSizes sizes = weights_.centre(lend(host, y)); sizes.are_in_range()) {
    passes.count_reads(1);
    Backend& backend = passes.backend();
    y = compression().empty() ? Matrix(y.bottomRows(b_.elements().rows))
                              : product_on_host(compression_.on(backend), y.bottomRows(compression().cols));
    DualFits fits = equations(backend).fit(y, sizes, host);
    auto w = Matrix::Map(fits.coefficients.data(), b_.elements().cols, k);
    auto b = Vector::Map(fits.intercepts.data(), k);
    w.array().rowwise() /= scales.transpose().array();
    b.array() /= scales.array();
    const auto is_accurate = [&](Index t) { return is_truncated_ || fits.is_within(t, options_.tolerance); };
    if (w.allFinite() && b.allFinite() && std::ranges::all_of(first_indices(k), is_accurate))
      return std::move(static_cast<Model&>(fits));
  }
  return solve_least_squares(passes, options_);
}

KeptFactor::KeptFactor(RowPasses& passes, const Options& options) : options_(options) {
  const Lease& lease = passes.local().lease();
  if (const std::optional<RowSpace> space = RowSpace::of_any_rank(passes, options)) {
    // A trial that needs no second pass shows that steps in f64 can meet the contract.
    std::optional<Result> trial = space->solve({&options.ridge, 1});
    DualEquations equations = space->equations(options.ridge);
    if (trial && trial->passes == 1 && space->serves_any_target(equations)) {
      findings_ = std::move(*trial);
      row_space_.emplace(*space, std::move(equations), options, lease);
    } else if (options.ridge > 0 && space->is_coarse()) {
      differs_from_fit_ = true;
      const DualRows rows = RowSpace::copy_rows(passes, options).value();
      if (auto on_all_rows = ridge_equations(rows, row_products(rows.b), Precision::f64, options.ridge,
                                             options.tolerance, passes.host())) {
        findings_ = space->findings();
        row_space_.emplace(rows.weights, std::move(*on_all_rows), options, lease);
      }
    }
  }
  if (!row_space_) {
    ClosedForm form(passes, options);
    form.tolerance = options.tolerance;
    closed_form_.emplace(form, options.ridge, lease);
    findings_ = form.result({});
  }
  static_cast<Model&>(findings_) = {};
  const MatrixRef some = row_space_ ? row_space_->equations(lease.backend()).u : closed_form_->frame();
  place_ = some.view(lease.memory());
  passes.backend().wait();
}

Result KeptFactor::solve(RowPasses& passes) const {
  // Wide data has a link for most columns, and spreading so many targets along those costs more than a whole fit.
  constexpr Index kLeastTargetsForRefit = 16;
  const Rows& rows = passes.rows();
  const bool has_many_targets = is_wide(rows) && rows.y.cols >= std::max(kLeastTargetsForRefit, rows.count() / 4);
  Result result = findings_;
  if (row_space_) {
    static_cast<Model&>(result) = row_space_->solve(passes);
  } else if (differs_from_fit_ || has_many_targets) {
    Result fit = solve_least_squares(passes, options_);
    result.estimated_error = fit.estimated_error;
    static_cast<Model&>(result) = std::move(static_cast<Model&>(fit));
  } else {
    closed_form_->solve(passes, result);
  }
  result.passes = passes.count();
  return result;
}

}  // namespace linreg
