#include "data/labelled_rows.hpp"

#include "data/sparse_rows.hpp"

namespace linreg {
namespace {

/// A piece of this many values stays in the host's last cache. A GPU needs eight times as many to be kept busy.
constexpr Index kPieceValues = Index{1} << 21;

Runs find_runs(const Labels& labels, const Lease& lease) {
  if (labels.memory == Memory::host) return lease.host().find_runs(labels);
  if (lease.gpu().can_sort(labels.count)) return lease.gpu().find_runs(labels);
  return lease.host().find_runs(linreg::labels(copy_to_host(labels, lease)));
}

/// One owner for the storage of both.
std::shared_ptr<void> both(std::shared_ptr<void> first, std::shared_ptr<void> second) {
  return std::make_shared<std::array<std::shared_ptr<void>, 2>>(std::array{std::move(first), std::move(second)});
}

}  // namespace

std::vector<Index> copy_to_host(const Labels& labels, const Lease& lease) {
  if (labels.memory == Memory::host || labels.count == 0) return {labels.data, labels.data + labels.count};
  std::vector<Index> copy(labels.count);
  lease.gpu().copy(view_of(labels), compact_like(view_of(labels), copy.data(), Memory::host), lease.threads());
  return copy;
}

LabelledRows::LabelledRows(LocalPasses& local, const Labels& labels)
    : LabelledRows(local, find_runs(labels, local.lease())) {}

Labels LabelledRows::cuts(Index first_run, Index end_run) const {
  const bool on_device = local_.lease().memory() == Memory::device && !runs_.device_starts.empty();
  return (on_device ? runs_.device_starts : IndexArray::on_host(runs_.starts))
      .slice({first_run, end_run - first_run + 1});
}

Index LabelledRows::piece_values() const {
  const Lease& lease = local_.lease();
  return lease.has_gpu() ? std::min(8 * kPieceValues, lease.gpu().scratch_values()) : kPieceValues;
}

Index LabelledRows::fetch_height() const {
  if (runs_.order.empty()) return local_.block_rows();
  return std::clamp(piece_values() / local_.rows().columns(), Index{1}, local_.block_rows());
}

// A GPU takes the order from either memory.
const IndexArray& LabelledRows::order_in(Memory memory) {
  if (memory == Memory::device || runs_.order.values.memory == Memory::host) return runs_.order;
  if (host_order_.empty()) {
    const auto copy = std::make_shared<std::vector<Index>>(copy_to_host(runs_.order.values, local_.lease()));
    host_order_ = {labels(*copy), copy};
  }
  return host_order_;
}

RowsCopy LabelledRows::gather_in_place(const std::function<Labels(Memory)>& chosen) {
  const Rows& rows = local_.rows();
  RowsCopy all{rows};
  for (const Memory memory : {Memory::host, Memory::device}) {
    Rows there;
    for (const auto view : kViews) there.*view = (rows.*view).memory == memory ? rows.*view : MatrixView{};
    if (there.x.cols + there.y.cols + there.weights.cols == 0) continue;
    const RowsCopy copy = local_.lease().owner_of(memory).gather(there, chosen(memory));
    for (const auto view : kViews) all.*view = (there.*view).cols > 0 ? copy.*view : all.*view;
    all.storage = both(all.storage, copy.storage);
  }
  return all;
}

RowsCopy LabelledRows::select(Range places) {
  if (runs_.order.empty() || places.count == 0) return {local_.rows().slice(places.first, places.count)};
  RowsCopy copy = gather_in_place([&](Memory memory) { return order_in(memory).slice(places); });
  if (local_.lease().has_gpu()) local_.lease().gpu().wait();
  return copy;
}

RowsCopy LabelledRows::fetch(Range places) {
  const Index n = local_.rows().count();
  if (places.count == 0) return {local_.rows().slice(0, 0)};
  if (runs_.order.empty()) return {local_.block(places.first, places.count)};
  const auto chosen = [&](Memory memory) { return order_in(memory).slice(places); };
  if (local_.sparse() != nullptr) return local_.sparse()->expand(chosen(local_.lease().memory()));
  if (DerivedRows* const derived = local_.derived()) {
    const DenseMatrix copy = derived->sample({chosen(Memory::host).data, static_cast<std::size_t>(places.count)});
    const MatrixView all = copy.view(copy.memory());
    const Rows& shape = local_.rows();
    return {{all.slice_cols(1, shape.x.cols), all.slice_cols(shape.predictors(), shape.y.cols), all.slice_cols(0, 1)},
            copy.storage()};
  }
  if (local_.block_rows() == n) return local_.backend().gather(local_.block(0, n), chosen(local_.lease().memory()));
  const RowsCopy copy = gather_in_place(chosen);
  return {local_.bring(copy), copy.storage};
}

RowsCopy LabelledRows::fetch_sparse(Range places) {
  if (runs_.order.empty()) return {local_.sparse()->slice(places)};
  return local_.sparse()->gather(order_in(local_.lease().memory()).slice(places));
}

RowsCopy LabelledRows::runs_on_host(std::span<const Index> runs) {
  const Index* const order = runs_.order.empty() ? nullptr : order_in(Memory::host).values.data;
  Indices chosen;
  for (const Index run : runs) {
    for (Index place = runs_.starts[run]; place < runs_.starts[run + 1]; ++place)
      chosen.push_back(order == nullptr ? place : order[place]);
  }
  if (chosen.empty()) return {local_.rows().slice(0, 0)};
  RowsCopy copy = gather_in_place([&](Memory /*memory*/) { return labels(chosen); });
  const Lease& lease = local_.lease();
  for (const auto member : kViews) {
    MatrixView& view = copy.*member;
    if (view.cols == 0 || view.memory == Memory::host) continue;
    const DenseMatrix room = lease.host().allocate(view.rows, view.cols);
    const OutputView to = compact_like(view, room.data, Memory::host);
    lease.gpu().copy(view, to, lease.threads());
    view = static_cast<const MatrixView&>(to);
    copy.storage = both(copy.storage, room.storage());
  }
  return copy;
}

}  // namespace linreg
