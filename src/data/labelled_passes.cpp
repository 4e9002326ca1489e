// The parts of LocalPasses that sort rows into bins.
#include "base/views.hpp"
#include "cpu/backend.hpp"
#include "cpu/factorizations.hpp"
#include "data/bins.hpp"
#include "data/row_passes.hpp"
#include "data/runs.hpp"

namespace linreg {
namespace {

/// Rows are gathered, and sums of runs returned, about this many values at a time.
constexpr Index kPieceValues = Index{1} << 21;
/// A longer run is summed in parts, so that threads share it.
constexpr Index kLongestRun = 1024;

}  // namespace

void ClusterMeat::finish(std::span<const double> sums, Index targets, Index width, int threads) {
  const Index size = targets * width + 1;
  const auto clusters = Matrix::Map(sums.data(), size, std::ssize(sums) / size);
  count += (clusters.bottomRows(1).array() != 0).count();
  finished.sums.resize(targets * width * width);
  for (Index t = 0; t < targets; ++t) {
    const auto scores = clusters.middleRows(t * width, width);
    const OutputView meat = col_major(&finished.sums[t * width * width], width, width);
    cpu::gemm(1, view_of_dense(scores), view_of_dense(scores.transpose()), meat, cpu::Part::triangle, threads);
  }
}

std::span<const Index> LocalPasses::labels() {
  if (labels_.memory == Memory::host) return {labels_.data, static_cast<std::size_t>(labels_.count)};
  if (host_labels_.empty() && labels_.count > 0) {
    host_labels_.resize(labels_.count);
    const OutputView to(host_labels_.data(), ElementType::f64, Memory::host, labels_.count, 1, 1, 1);
    lease_->gpu().copy(view_of(labels_), to, threads());
  }
  return host_labels_;
}

std::vector<Index> LocalPasses::placed_labels(Index n) {
  std::vector<Index> all(n);
  std::ranges::copy(labels(), all.begin() + first_row_);
  return all;
}

Index LocalPasses::piece_values() const {
  return lease_->has_gpu() ? std::min(8 * kPieceValues, lease_->gpu().scratch_values()) : kPieceValues;
}

Index LocalPasses::fetch_height(const Runs& runs) const {
  return runs.order.empty() ? block_rows_ : std::clamp(piece_values() / rows_.columns(), Index{1}, block_rows_);
}

Rows LocalPasses::gather_in_place(std::span<const Index> chosen) {
  Rows all = rows_;
  for (const Memory memory : {Memory::host, Memory::device}) {
    Rows there;
    for (const auto view : kViews) there.*view = (rows_.*view).memory == memory ? rows_.*view : MatrixView{};
    if (there.x.cols + there.y.cols + there.weights.cols == 0) continue;
    if (!gatherer_) gatherer_ = cpu::make_backend(threads());
    const Rows copy = (memory == Memory::host ? *gatherer_ : lease_->gpu()).gather(there, chosen);
    for (const auto view : kViews) all.*view = (there.*view).cols > 0 ? copy.*view : all.*view;
  }
  return all;
}

Rows LocalPasses::select(const Runs& runs, Range places) {
  if (runs.order.empty() || places.count == 0) return rows_.slice(places.first, places.count);
  const Rows copy = gather_in_place(std::span(runs.order).subspan(places.first, places.count));
  if (lease_->has_gpu()) lease_->gpu().wait();
  return copy;
}

Rows LocalPasses::fetch(const Runs& runs, Range places) {
  if (places.count == 0) return rows_.slice(0, 0);
  if (runs.order.empty()) return local_rows(places.first, places.count);
  const std::span<const Index> chosen = std::span(runs.order).subspan(places.first, places.count);
  if (block_rows_ == rows_.count()) return lease_->backend().gather(local_rows(0, rows_.count()), chosen);
  return bring(gather_in_place(chosen), 0);
}

Rows LocalPasses::copy_to_host(std::span<const Index> chosen) {
  if (chosen.empty()) return rows_.slice(0, 0);
  Rows copy = gather_in_place(chosen);
  for (std::size_t i = 0; i < kViews.size(); ++i) {
    MatrixView& view = copy.*kViews[i];
    if (view.cols == 0 || view.memory == Memory::host) continue;
    downloads_[i].resize(view.rows * view.cols);
    const OutputView to = compact_like(view, downloads_[i].data(), Memory::host);
    lease_->gpu().copy(view, to, threads());
    view = static_cast<const MatrixView&>(to);
  }
  return copy;
}

void LocalPasses::add_to(StreamingQr& tally, const Rows& part, Index& passes) {
  LocalPasses local(*this, part);
  RowPasses counted(local);
  try {
    add_rows(counted, tally);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::invalid_data) scan();  // For the row's number in the whole.
    throw;
  }
  passes = std::max({passes, counted.count(), Index{1}});
}

Tallies LocalPasses::tally_ranges(std::span<const Range> ranges, bool apart) {
  Tallies found;
  for (Index i = 0; i < std::ssize(ranges) && rows_.count() > 0; ++i) {
    if (apart || i == 0) found.bins.items.emplace_back(i, StreamingQr(rows_.columns() - 1));
    const Index end = std::min(rows_.count(), ranges[i].first + ranges[i].count - first_row_);
    for (Index first = std::max(Index{0}, ranges[i].first - first_row_); first < end; first += block_rows_) {
      add_to(found.bins.items.back().second, local_rows(first, std::min(block_rows_, end - first)), found.passes);
    }
  }
  return found;
}

Tallies LocalPasses::tally_labels() {
  Tallies found;
  if (rows_.count() == 0) return found;
  const Runs runs(labels());
  const Index m = rows_.columns();
  if (std::ssize(runs.labels) > kMostFolds) fail(ErrorCode::invalid_argument, "there are over ", kMostFolds, " folds");
  check_memory(static_cast<double>((3 * runs.labels.size() + 12) * m * m), rows_);
  const Index height = fetch_height(runs);
  for (std::size_t run = 0; run < runs.labels.size(); ++run) {
    StreamingQr& tally = found.bins.items.emplace_back(runs.labels[run], StreamingQr(m - 1)).second;
    for (Index at = runs.starts[run]; at < runs.starts[run + 1]; at += height) {
      add_to(tally, fetch(runs, {at, std::min(height, runs.starts[run + 1] - at)}), found.passes);
    }
  }
  return found;
}

ClusterMeat LocalPasses::cluster_meat(const Projection& projection, bool shared) {
  ClusterMeat meat;
  if (rows_.count() == 0) return meat;
  const Runs runs(labels());
  const Index width = projection.width(rows_.predictors());
  const Index size = projection.targets * width + 1;
  const Index height = std::clamp(piece_values() / size, Index{1}, fetch_height(runs));
  Vector current = Vector::Zero(size);
  std::size_t run = 0;
  for (Index top = 0; top < rows_.count(); top += height) {
    const Index count = std::min(height, rows_.count() - top);
    std::vector<Index> cuts{0};
    for (std::size_t next = run + 1; cuts.back() < count;) {
      cuts.push_back(std::min({count, cuts.back() + kLongestRun, runs.starts[next] - top}));
      next += top + cuts.back() == runs.starts[next] ? 1 : 0;
    }
    Projected sums = lease_->backend().project(fetch(runs, {top, count}), projection, {}, cuts);
    Index done = 0;  // The sums of finished clusters take the places of their parts'.
    for (Index part = 0; part + 1 < std::ssize(cuts); ++part) {
      current += Vector::Map(&sums.sums[part * size], size);
      if (top + cuts[part + 1] < runs.starts[run + 1]) continue;
      if (shared) meat.open.items.emplace_back(runs.labels[run], Projected{to_vector(current), {}});
      if (!shared) Vector::Map(&sums.sums[done++ * size], size) = current;
      current.setZero();
      ++run;
    }
    meat.finish(std::span(sums.sums).first(done * size), projection.targets, width, threads());
  }
  return meat;
}

}  // namespace linreg
