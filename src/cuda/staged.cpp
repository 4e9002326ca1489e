#include "cuda/staged.hpp"

#include "base/views.hpp"

namespace linreg::cuda {
namespace {

/// A chunk of rows, staged in `z`, which is padded with zeros to a whole number of splits.
struct Chunk {
  OutputView z;
  Index first;
  Index count;
  Index split;

  [[nodiscard]] Index splits() const { return z.rows / split; }
};

/// Makes room for the rows in `width` columns, in chunks small enough that each split can have a result of `size`
/// values.
template <class F>
void for_each_empty_chunk(Workspace& workspace, const Rows& rows, Index width, Index size, F visit) {
  // However wide the rows, a chunk may be as large as one result.
  const Index budget = std::max(workspace.scratch_values(), size);
  const Index split = std::clamp(budget / width, Index{1}, std::min(longest_split(width), rows.count()));
  const Index height = split * std::max(Index{1}, budget / std::max(split * width, size));
  for (Index first = 0; first < rows.count(); first += height) {
    const Index count = std::min(height, rows.count() - first);
    const Index padded = round_up(count, split);
    const OutputView z = col_major(workspace.reserve(Use::staged, padded * width), padded, width, Memory::device);
    visit(Chunk{z, first, count, split});
  }
}

template <class F>
void for_each_chunk(Workspace& workspace, const Rows& rows, Index width, Index size, F visit) {
  for_each_empty_chunk(workspace, rows, width, size, [&](const Chunk& chunk) {
    stage(workspace, rows.slice(chunk.first, chunk.count), {}, chunk.z);
    visit(chunk);
  });
}

/// Stages the rows and finds their q, g and r. `visit` also gets the projection's spreads, on the device.
template <class F>
void for_each_projected(Workspace& workspace, Libraries& libraries, const Rows& rows, const Projection& projection,
                        Index size, F visit) {
  const Index p = rows.predictors();
  const Index width = projection.width(p);
  const Index variants = projection.variants(p);
  const Index models = projection.models(p);
  std::vector<double> constants = projection.basis;
  for (const auto* part : {&projection.gains, &projection.coefficients, &projection.spreads})
    constants.insert(constants.end(), part->begin(), part->end());
  const double* const basis = workspace.upload<double>(Use::coefficients, constants);
  const double* const gains = basis + p * width;
  const double* const coefficients = gains + width * variants;
  const double* const scales = workspace.upload(projection.frame);
  const bool writes = projection.writes_rows();

  for_each_empty_chunk(workspace, rows, p + models + 2 * width + variants + 1, size, [&](const Chunk& chunk) {
    Index used = 0;
    const auto take = [&](Index count) { return chunk.z.slice_cols((used += count) - count, count); };
    const std::array views{take(p), take(models), take(width), take(width), take(variants), take(1)};
    const auto& [z, r, q, scratch, g, s] = views;
    const auto start = [](const OutputView& view) { return static_cast<double*>(view.writable()); };
    const Staged at{chunk.z.rows, width, models, start(z), start(r), start(q), start(scratch), start(g), start(s)};
    stage_plain(workspace, rows.slice(chunk.first, chunk.count), projection.frame, scales, !writes, at);
    libraries.multiply(z, coefficients, -1, r);
    libraries.multiply(z, basis, 0, q);
    fill_scratch(workspace, at, -1, 0);
    libraries.multiply(scratch, gains, 0, g);
    visit(chunk, at, coefficients + p * models);
  });
}

}  // namespace

const double* staged_gradient(Workspace& workspace, Libraries& libraries, const Rows& rows, const double* coefficients,
                              Index targets) {
  const Index p = rows.predictors();
  const Index size = (p + 2) * targets;
  const double* totals = nullptr;
  for_each_chunk(workspace, rows, p + targets, size, [&](const Chunk& chunk) {
    const OutputView predictors = chunk.z.slice_cols(0, p);
    const OutputView r = chunk.z.slice_cols(p, targets);
    libraries.multiply(predictors, coefficients, -1, r);
    double* const partials = workspace.reserve(Use::partials, chunk.splits() * size);
    libraries.products(predictors, r, chunk.split, partials, size, p + 2);
    column_squares(workspace, r, chunk.split, partials + p, size, p + 2);
    const MatrixView roots{chunk.z.data, ElementType::f64, Memory::device, chunk.z.rows, targets, 1, 0};
    column_squares(workspace, roots, chunk.split, partials + p + 1, size, p + 2);
    totals = add_partials(workspace, {partials, chunk.splits(), size}, chunk.first == 0);
  });
  return totals;
}

void staged_predict(Workspace& workspace, Libraries& libraries, const MatrixView& x, const double* coefficients,
                    const Predictions& predictions) {
  const Index p = 1 + x.cols;
  const Index targets = predictions.out.cols;
  for_each_chunk(workspace, {x, {}, {}}, p + targets, 0, [&](const Chunk& chunk) {
    const OutputView y = chunk.z.slice_cols(p, targets);
    libraries.multiply(chunk.z.slice_cols(0, p), coefficients, -1, y);
    convert(workspace, y.slice_rows(0, chunk.count), predictions.out.slice_rows(chunk.first, chunk.count),
            predictions.bad);
  });
}

Projected staged_project(Workspace& workspace, Libraries& libraries, const Rows& rows, const Projection& projection,
                         const MatrixView& out, std::span<const Index> cuts) {
  const Index k = projection.targets;
  const Index width = projection.width(rows.predictors());
  const auto each = [&](Index size, auto visit) {
    for_each_projected(workspace, libraries, rows, projection, size, visit);
  };
  const auto scratch_of = [](const Staged& at) { return col_major(at.scratch, at.height, at.width, Memory::device); };
  const double* totals = nullptr;
  Projected result;

  if (projection.sink == Sink::meat) {
    const Index size = k * width * width;
    each(size, [&](const Chunk& chunk, const Staged& at, const double* /*spreads*/) {
      double* const partials = workspace.reserve(Use::partials, chunk.splits() * size);
      for (Index t = 0; t < k; ++t) {
        fill_scratch(workspace, at, t, projection.power);
        libraries.products(scratch_of(at), scratch_of(at), chunk.split, partials + t * width * width, size, width);
      }
      totals = add_partials(workspace, {partials, chunk.splits(), size}, chunk.first == 0);
    });
    result.sums = workspace.download(totals, size);
  } else if (projection.sink == Sink::runs) {
    const Index size = k * width + 1;
    const Index runs = std::ssize(cuts) - 1;
    const Index* const starts = workspace.upload(Use::starts, cuts);
    auto* const sums = workspace.zeros<double>(Use::partials, runs * size);
    each(0, [&](const Chunk& chunk, const Staged& at, const double* /*spreads*/) {
      for (Index t = 0; t < k; ++t) {
        fill_scratch(workspace, at, t, projection.power);
        add_runs(workspace, scratch_of(at), chunk.first, starts, runs, sums + t * width, size);
      }
      add_runs(workspace, column(at.s, at.height, Memory::device), chunk.first, starts, runs, sums + size - 1, size);
    });
    result.sums = workspace.download(sums, runs * size);
  } else if (projection.sink == Sink::left_out) {
    const Index models = projection.models(rows.predictors());
    const Index most = 2 * width;  // The leverages add up to at most the width.
    auto* const pivotal = workspace.zeros<Bits>(Use::flags, 1 + most);
    each(models, [&](const Chunk& chunk, const Staged& at, const double* /*spreads*/) {
      double* const partials = workspace.reserve(Use::partials, chunk.splits() * models);
      sum_left_out(workspace, at, k, chunk.split, chunk.first, pivotal, most, partials);
      totals = add_partials(workspace, {partials, chunk.splits(), models}, chunk.first == 0);
    });
    result.sums = workspace.download(totals, models);
    const std::vector<Bits> found = workspace.download(pivotal, 1 + most);
    result.pivotal.assign(found.begin() + 1, found.begin() + 1 + std::min(most, static_cast<Index>(found[0])));
  } else {
    int* const bad = workspace.zeros<int>(Use::flags, 1);
    each(0, [&](const Chunk& chunk, const Staged& at, const double* spreads) {
      write_outputs(workspace, at, projection, projection.spreads.empty() ? nullptr : spreads,
                    {out.slice_rows(chunk.first, chunk.count), bad});
    });
    result.finite = workspace.download(bad, 1)[0] == 0;
  }
  return result;
}

}  // namespace linreg::cuda
