#include "cuda/projection.hpp"

#include "cuda/series.hpp"

namespace linreg::cuda {
namespace {

/// Stages the rows a chunk at a time, and finds their q, g and r. Each split of a chunk may have a result of `size`
/// values. In sums, a row of weight zero must not count even if it overflows, so it is cleared.
template <class F>
void for_each_projected(Libraries& libraries, const Rows& rows, const Projection& projection, Index size,
                        bool clears_weightless, F visit) {
  Workspace& workspace = libraries.workspace();
  const Index p = rows.predictors();
  const Index width = projection.width();
  const Index variants = projection.variants();
  const Index models = projection.models();
  const DeviceFrame frame = upload_frame(workspace, projection.frame);

  for_each_empty_chunk(workspace, rows, p + models + 2 * width + variants + 1, size, [&](const Chunk& chunk) {
    Index used = 0;
    const auto take = [&](Index count) { return chunk.z.slice_cols((used += count) - count, count); };
    const std::array views{take(p), take(models), take(width), take(width), take(variants), take(1)};
    const auto& [z, r, q, scratch, g, s] = views;
    const auto start = [](const OutputView& view) { return static_cast<double*>(view.writable()); };
    const Staged at{chunk.z.rows, width, models, start(z), start(r), start(q), start(scratch), start(g), start(s)};
    stage_plain(workspace, rows.slice(chunk.first, chunk.count), frame, clears_weightless, at);
    libraries.multiply(z, projection.coefficients.data, -1, r);
    libraries.multiply(z, projection.basis.data, 0, q);
    fill_scratch(workspace, at, -1, 0);
    libraries.multiply(scratch, projection.gains.data, 0, g);
    visit(chunk, at);
  });
}

OutputView scratch_of(const Staged& at) { return col_major(at.scratch, at.height, at.width, Memory::device); }

}  // namespace

bool write_rows(Libraries& libraries, const Rows& rows, const Projection& projection, const RowOutput& output,
                const MatrixView& out) {
  Workspace& workspace = libraries.workspace();
  int* const bad = workspace.zeros<int>(Use::flags, 1);
  for_each_projected(libraries, rows, projection, 0, false, [&](const Chunk& chunk, const Staged& at) {
    write_outputs(workspace, at, output, {out.slice_rows(chunk.first, chunk.count), bad});
  });
  return workspace.download(bad, 1)[0] == 0;
}

void robust_meat(Libraries& libraries, const Rows& rows, const Projection& projection, int leverage_power,
                 const MatrixRef& squares) {
  Workspace& workspace = libraries.workspace();
  if (fused_meat(workspace, rows, projection, leverage_power, squares)) return;
  const Index width = projection.width();
  const Index size = projection.targets * width * width;
  const double* totals = nullptr;
  for_each_projected(libraries, rows, projection, size, true, [&](const Chunk& chunk, const Staged& at) {
    double* const partials = workspace.reserve(Use::partials, chunk.splits() * size);
    for (Index t = 0; t < projection.targets; ++t) {
      fill_scratch(workspace, at, t, leverage_power);
      libraries.products(scratch_of(at), scratch_of(at), chunk.split, partials + t * width * width, size, width);
    }
    totals = add_partials(workspace, {partials, chunk.splits(), size}, chunk.first == 0);
  });
  workspace.queue_copy(squares.data, totals, size * Index{sizeof(double)}, cudaMemcpyDeviceToDevice);
}

void run_scores(Libraries& libraries, const Rows& rows, const Projection& projection, std::span<const Index> cuts,
                const MatrixRef& sums) {
  Workspace& workspace = libraries.workspace();
  const Index* const starts = workspace.upload(Use::starts, cuts);
  for_each_projected(libraries, rows, projection, 0, true, [&](const Chunk& chunk, const Staged& at) {
    const auto add = [&](const MatrixView& columns, Index place) {
      add_runs(workspace, columns, chunk.first, starts, sums.cols, sums.data + place, sums.rows);
    };
    for (Index t = 0; t < projection.targets; ++t) {
      fill_scratch(workspace, at, t, 0);
      add(scratch_of(at), t * at.width);
    }
    add(column(at.s, at.height, Memory::device), sums.rows - 1);
  });
}

void row_scores(Libraries& libraries, const Rows& rows, const Projection& projection, const MatrixRef& scores) {
  for_each_projected(libraries, rows, projection, 0, true, [&](const Chunk& chunk, const Staged& at) {
    write_scores(libraries.workspace(), at, scores.block(chunk.first, 0, chunk.count, scores.cols));
  });
}

LeftOutErrors leave_one_out(Libraries& libraries, const Rows& rows, const Projection& projection) {
  Workspace& workspace = libraries.workspace();
  const Index models = projection.models();
  const Index most = 2 * projection.width();  // The leverages add up to at most the width.
  const RowList pivotal{workspace.zeros<Bits>(Use::flags, 1 + most), most};
  const double* totals = nullptr;
  if (const std::optional<Partials> fused = fused_leave_one_out(workspace, rows, projection, pivotal)) {
    totals = add_partials(workspace, *fused);
  } else {
    for_each_projected(libraries, rows, projection, models, true, [&](const Chunk& chunk, const Staged& at) {
      double* const partials = workspace.reserve(Use::partials, chunk.splits() * models);
      sum_left_out(workspace, at, projection.targets, chunk.split, chunk.first, pivotal, partials);
      totals = add_partials(workspace, {partials, chunk.splits(), models}, chunk.first == 0);
    });
  }
  const std::vector<Bits> found = workspace.download(pivotal.data, 1 + most);
  return {workspace.download(totals, models),
          {found.begin() + 1, found.begin() + 1 + std::min(most, static_cast<Index>(found[0]))}};
}

}  // namespace linreg::cuda
