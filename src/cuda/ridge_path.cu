// The pass of backend/ridge_path.hpp. Rows are staged as f64, a chunk at a time, and cuBLAS multiplies each chunk with
// the basis and then with a batch of models at a time: 2 w (p + penalties (k + 1)) flops for a row. Bound by
// arithmetic.
#include "cuda/lanes.cuh"
#include "cuda/ridge_path.hpp"
#include "cuda/staged.hpp"

namespace linreg::cuda {
namespace {

/// So many models keep cuBLAS busy, and leave most of the scratch memory to the rows.
constexpr Index kModelsPerBatch = 1024;

/// Model c is that of penalty c / k and target c mod k. `to` gets those from `first` on.
__global__ void models_kernel(MatrixRef filters, MatrixRef products, Index first, MatrixRef to) {
  if (grid_index() >= to.size()) return;
  const Index j = grid_index() % to.rows;
  const Index model = first + grid_index() / to.rows;
  to.data[grid_index()] = filters(j, model / products.cols) * products(j, model % products.cols);
}

/// The models from `first` on, of which `Staged::r` holds the fitted values.
struct ModelBatch {
  RidgePath::Kind kind;
  Index targets, first, count;
  Index all;  ///< The number of models. The model of this number stands for PathErrors::magnification.
};

/// One warp for each model on each split.
__global__ void errors_kernel(Rows rows, DeviceFrame frame, Staged at, ModelBatch batch, Index split, double* to) {
  const Index place = grid_index() / 32 % batch.count;
  const Index part = grid_index() / 32 / batch.count;
  if (part * split >= at.height) return;
  const Index model = batch.first + place;
  const Index y_column = rows.predictors() + model % batch.targets;
  const double* const g = at.g + model % batch.all / batch.targets * at.height;
  double sum = 0;
  for (Index row = part * split + lane_index(); row < (part + 1) * split; row += 32) {
    if (at.s[row] == 0) continue;
    const double inverse = 1 / divisor_of(batch.kind, at.s[row], g[row]);
    if (model == batch.all) {
      sum += inverse * inverse;
      continue;
    }
    double error = at.r[place * at.height + row];
    if (rows.y.cols > 0) error -= cell(rows, row, y_column) * frame.scale_of(y_column) - frame.shift_of(y_column);
    sum += at.s[row] * (error * inverse) * (error * inverse);
  }
  sum = sum_lanes(sum);
  if (lane_index() == 0) to[part * (batch.all + 1) + model] = sum;
}

}  // namespace

PathErrors score_path(Libraries& libraries, const Rows& rows, const RidgePath& path) {
  Workspace& workspace = libraries.workspace();
  const bool is_dual = path.kind == RidgePath::Kind::dual;
  const Index p = rows.predictors();
  const Index width = path.width();
  const Index all = path.penalties() * path.targets();
  const Index most = std::clamp(workspace.scratch_values() / width, Index{1}, std::min(all, kModelsPerBatch));
  const DeviceFrame frame = upload_frame(workspace, path.frame);
  const Index columns = p + (is_dual ? 1 : 2) * width + path.penalties() + most + 1;

  const double* totals = nullptr;
  for_each_empty_chunk(workspace, rows, columns, all + 1, [&](const Chunk& chunk) {
    Index used = 0;
    const auto take = [&](Index count) { return chunk.z.slice_cols((used += count) - count, count); };
    const auto start = [](const OutputView& view) { return static_cast<double*>(view.writable()); };
    const OutputView z = take(p);
    const OutputView q = is_dual ? z.slice_cols(1, width) : take(width);
    const OutputView squares = take(width);
    const OutputView g = take(path.penalties());
    const OutputView fitted = take(most);
    const Staged at{z.rows, width, 0, start(z), start(fitted), start(q), start(squares), start(g), start(take(1))};
    const Rows some = rows.slice(chunk.first, chunk.count);
    stage_plain(workspace, some, frame, true, at);
    if (!is_dual) libraries.multiply(z, path.basis.data, 0, q);
    fill_scratch(workspace, at, -1, 0);
    libraries.multiply(squares, path.filters.data, 0, g);

    double* const partials = workspace.reserve(Use::partials, chunk.splits() * (all + 1));
    for (Index first = 0; first < all; first += most) {
      const Index count = std::min(most, all - first);
      const MatrixRef models = column_major_ref(workspace.reserve(Use::coefficients, width * most), width, count);
      workspace.launch(models_kernel, divide_up(models.size(), kThreads), 0, path.filters, path.products, first,
                       models);
      libraries.multiply(q, models.data, 0, fitted.slice_cols(0, count));
      const ModelBatch batch{path.kind, path.targets(), first, count + (first + count == all ? 1 : 0), all};
      workspace.launch(errors_kernel, divide_up(chunk.splits() * batch.count, kWarps), 0, some, frame, at, batch,
                       chunk.split, partials);
    }
    totals = add_partials(workspace, {partials, chunk.splits(), all + 1}, chunk.first == 0);
  });
  PathErrors errors{workspace.download(totals, all + 1)};
  errors.magnification = errors.sums.back();
  errors.sums.pop_back();
  return errors;
}

}  // namespace linreg::cuda
