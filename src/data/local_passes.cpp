#include "data/local_passes.hpp"

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "base/interrupt.hpp"
#include "base/views.hpp"
#include "data/selectors.hpp"
#include "data/sparse_rows.hpp"

namespace linreg {
namespace {

/// Device data reaches the CPU backend in blocks of this size.
constexpr Index kHostBlockBytes = Index{64} << 20;
constexpr Index kAlignment = 256;
constexpr int kOutputSlot = 3;

[[noreturn]] void report_bad_value(const Rows& rows, Index row, Index column, double value) {
  constexpr auto kCode = ErrorCode::invalid_data;
  const char* what = std::isnan(value) ? "NaN" : std::isinf(value) ? "infinite" : "negative";
  if (column == 0) fail(kCode, "the weight of row ", row, " is ", what, " (counting from 0)");
  const bool in_x = column < rows.predictors();
  fail(kCode, in_x ? "X" : "y", " is ", what, " at row ", row, ", column ", column - (in_x ? 1 : rows.predictors()),
       " (counting from 0)");
}

double flops_of(const Rows& rows, Work work) {
  const auto d = static_cast<double>(rows.x.cols);
  if (work == Work::reading || rows.count() <= rows.x.cols || rows.x.is_sparse()) return 0;
  return static_cast<double>(rows.count()) * d * (d + 2 * static_cast<double>(rows.y.cols));
}

}  // namespace

bool tries_gpu(const Device& device, const Rows& rows, Work work) {
  return Lease::tries_gpu(device, rows.x, flops_of(rows, work));
}

LocalPasses::LocalPasses(const Device& device, const Rows& rows, Work work, const MatrixView& out, const Labels& labels,
                         const Labels& second_labels)
    : rows_(rows),
      lease_(std::make_shared<Lease>(
          device,
          std::array{rows.x, rows.y, rows.weights, out, view_of(labels), view_of(second_labels), place_of(rows.mask)},
          flops_of(rows, work))),
      block_rows_(rows.count()),
      labels_(widen(labels, *lease_)),
      second_labels_(widen(second_labels, *lease_)) {
  if (rows.mask.count > 0) {
    RowsCopy folded = fold_mask(rows, *lease_);
    folded_weights_ = std::move(folded.storage);
    rows_ = static_cast<const Rows&>(folded);
  }
  if (rows_.x.is_sparse()) open_sparse();
  const std::array views{rows_.x, rows_.y, rows_.weights, out};
  Index away = 0;
  for (const MatrixView& view : views) away += is_away(view) ? bytes_per_row(view) : 0;
  if (away == 0) return;
  const bool on_host = lease_->memory() == Memory::host;
  const Index slack = 2 * std::ssize(views) * kAlignment;
  const Index whole = away * rows.count() + slack;
  const Index room = on_host ? kHostBlockBytes : lease_->gpu().available_bytes(whole);
  const Index sides = on_host || whole <= room || sparse_ ? 1 : 2;
  block_rows_ = std::clamp((room - slack) / sides / away, Index{1}, block_rows_);

  const Index bytes = sides * away * block_rows_ + slack;
  if (on_host) host_arena_.resize(bytes / sizeof(double));
  auto* const arena = static_cast<char*>(on_host ? host_arena_.data() : lease_->gpu().arena(bytes));
  Index used = 0;
  for (std::size_t slot = 0; slot < views.size(); ++slot) {
    buffers_[slot] = arena + used;
    if (is_away(views[slot])) used += round_up(bytes_per_row(views[slot]) * block_rows_, kAlignment);
  }
  side_bytes_ = (sides - 1) * used;
}

void LocalPasses::open_sparse() {
  sparse_ = std::make_shared<SparseRows>(rows_, *lease_);
  rows_ = sparse_->rows();
  block_rows_ = sparse_->block_rows();
}

OutputView LocalPasses::local_buffer(int slot, const MatrixView& like, int side) {
  return compact_like(like, buffers_[slot] + side * side_bytes_, lease_->memory());
}

Rows LocalPasses::bring(Rows part, int side) {
  int slot = 0;
  for (MatrixView* view : {&part.x, &part.y, &part.weights}) {
    if (is_away(*view)) {
      const OutputView local = local_buffer(slot, *view, side);
      lease_->gpu().copy(*view, local, lease_->threads());
      *view = static_cast<const MatrixView&>(local);
    }
    ++slot;
  }
  return part;
}

Rows LocalPasses::block(Index first, Index count) {
  if (sparse_) return sparse_->expand(Range{first, count});
  if (derived_ != nullptr) return derived_->block(first, count);
  if (block_rows_ < rows_.count()) return bring(rows_.slice(first, count), 0);
  if (!whole_) whole_ = bring(rows_, 0);
  return count == rows_.count() ? *whole_ : whole_->slice(first, count);
}

void LocalPasses::for_each_block(Range range, const std::function<void(const Rows&, Index)>& visit) {
  const Index start = std::max(Index{0}, range.first - first_row_);
  const Index end = std::min(rows_.count(), range.first + range.count - first_row_);
  std::optional<Rows> next;
  int side = 0;
  for (Index first = start; first < end; first += block_rows_) {
    poll_interrupt();
    const Rows rows = next ? *next : block(first, std::min(block_rows_, end - first));
    const Index after = first + block_rows_;
    const bool overlaps = side_bytes_ > 0 && after < end;
    if (overlaps) {
      if (first == start) lease_->gpu().wait();  // The two streams share their pinned buffers.
      lease_->gpu().overlap_upload(
          [&, after] { next = bring(rows_.slice(after, std::min(block_rows_, end - after)), side ^= 1); });
    }
    visit(rows, first);
    if (overlaps) lease_->gpu().wait();
  }
}

template <class Pass>
DenseMatrix LocalPasses::sum_blocks(Range range, Pass pass) {
  if (rows_.count() > 0 && block_rows_ == rows_.count() && range.first <= first_row_ &&
      range.first + range.count >= first_row_ + rows_.count()) {
    return pass(block(0, rows_.count()));
  }
  DenseMatrix total;
  DenseMatrix errors;
  for_each_block(range, [&](const Rows& rows, Index /*first*/) {
    const DenseMatrix part = pass(rows);
    if (total.empty()) {
      total = part;
      return;
    }
    if (errors.empty()) errors = zeros(backend(), total.rows, total.cols);
    backend().run(unified::Accumulate{part, total, errors});
  });
  return total;
}

DenseMatrix LocalPasses::sample_here(std::span<const Index> chosen, Memory memory) {
  Backend& into = lease_->owner_of(memory);
  if (derived_ != nullptr) return into.hold(derived_->sample(chosen));
  DenseMatrix values = into.allocate(std::ssize(chosen), rows_.columns());
  if (!rows_.weighted()) into.run(unified::Fill{values.col(0), 1, 1});
  Index left = rows_.weighted() ? 0 : 1;
  for (const MatrixView* view : {&rows_.weights, &rows_.x, &rows_.y}) {
    if (view->cols == 0) continue;
    const MatrixRef place = values.columns(std::exchange(left, left + view->cols), view->cols);
    if (view->is_sparse()) {
      sparse_->sample(chosen, into, place);
      continue;
    }
    if (view->memory == memory) {
      into.sample(*view, chosen, place);
      continue;
    }
    Backend& owner = lease_->owner_of(view->memory);
    const DenseMatrix part = owner.allocate(place.rows, place.cols);
    owner.sample(*view, chosen, part);
    into.run(unified::Gather{into.hold(part), place});
  }
  if (rows_.masked) into.run(unified::ClearLeftOut{values});
  return values;
}

DenseMatrix LocalPasses::sample(std::span<const Index> chosen, Memory memory) {
  const auto is_here = [&](Index row) { return row >= first_row_ && row < first_row_ + rows_.count(); };
  if (first_row_ == 0 && !chosen.empty() && std::ranges::all_of(chosen, is_here)) return sample_here(chosen, memory);
  Indices here;
  Indices places;
  for (Index i = 0; i < std::ssize(chosen); ++i) {
    if (!is_here(chosen[i])) continue;
    here.push_back(chosen[i] - first_row_);
    places.push_back(i);
  }
  if (here.empty()) return {};
  Backend& into = lease_->owner_of(memory);
  DenseMatrix values = zeros(into, std::ssize(chosen), rows_.columns());
  into.run(unified::Scatter{sample_here(here, memory), values, Selected(into, places)});
  return values;
}

DenseMatrix LocalPasses::gram(const GramRequest& request) {
  if (DenseMatrix sums = sparse_ ? sparse_->gram(request) : DenseMatrix(); !sums.empty()) return sums;
  return sum_blocks(everything(), [&](const Rows& rows) { return backend().gram(rows, request); });
}

DenseMatrix LocalPasses::cross_products(const CrossRequest& request) {
  if (DenseMatrix sums = sparse_ ? sparse_->cross_products(request) : DenseMatrix(); !sums.empty()) return sums;
  return sum_blocks(everything(), [&](const Rows& rows) { return backend().cross_products(rows, request); });
}

std::vector<double> LocalPasses::gradient(std::span<const double> coefficients, bool subtract_y, Range range) {
  if (rows_.count() == 0) return {};
  const Index p = rows_.predictors();
  const DenseMatrix held = lend(backend(), Matrix::Map(coefficients.data(), p, std::ssize(coefficients) / p));
  if (sparse_) {
    const Index first = std::max(Index{0}, range.first - first_row_);
    const Index end = std::min(rows_.count(), range.first + range.count - first_row_);
    if (first >= end) return {};
    return to_vector(map_of(fetch(sparse_->gradient({first, end - first}, subtract_y, held))));
  }
  const DenseMatrix sums = fetch(sum_blocks(range, [&](const Rows& rows) {
    return backend().gradient({rows.x, subtract_y ? rows.y : MatrixView{}, rows.weights, rows.masked}, held);
  }));
  return {sums.data, sums.data + sums.size()};
}

DoubleDoubles LocalPasses::exact_gradient(const Frame& frame, const Combinations& residuals) {
  if (sparse_) return to_double_doubles(sparse_->matrix().exact_gradient(rows_, frame, residuals));
  DoubleDoubles totals;
  for_each_block(everything(), [&](const Rows& rows, Index /*first*/) {
    DoubleDoubles part = to_double_doubles(backend().exact_gradient(rows, frame, residuals));
    for (std::size_t i = 0; i < totals.size(); ++i) part[i] += totals[i];
    totals = std::move(part);
  });
  return totals;
}

std::vector<WorstRow> LocalPasses::worst_rows(const Frame& frame, const Combinations& residuals,
                                              std::span<const double> allowances) {
  if (auto found = sparse_ ? sparse_->matrix().worst_rows(rows_, frame, residuals, allowances) : std::nullopt) {
    for (WorstRow& worst : *found) worst.row += first_row_;
    return std::move(*found);
  }
  std::vector<WorstRow> all(residuals.count());
  for_each_block(everything(), [&](const Rows& rows, Index first) {
    const std::vector<WorstRow> part = backend().worst_rows(rows, frame, residuals, allowances);
    for (std::size_t c = 0; c < all.size(); ++c) all[c].merge({part[c].excess, first_row_ + first + part[c].row});
  });
  return all;
}

Matrix LocalPasses::epoch(const Matrix& coefficients, const Batches& batches) {
  const Index size = batches.size;
  if (size > block_rows_) {
    fail(ErrorCode::out_of_memory, "a mini-batch of ", size, " rows is too large to bring over at once: ", block_rows_,
         " fit");
  }
  const DenseMatrix held = upload(backend(), coefficients);
  if (block_rows_ == rows_.count()) {
    backend().take_steps(block(0, rows_.count()), batches, held);
  } else {
    constexpr Index kOnly = 0;
    for (const Index batch : batches.order) {
      const Range range = batches.at(batch, rows_.count()).first;
      backend().take_steps(block(range.first, range.count), {size, {&kOnly, 1}, batches.step}, held);
    }
  }
  return to_host(held);
}

bool LocalPasses::write_blocks(const OutputView& out,
                               const std::function<bool(const Rows&, const OutputView&)>& write) {
  bool finite = true;
  for_each_block(everything(), [&](const Rows& rows, Index first) {
    const OutputView part = out.slice_rows(first, rows.count());
    const OutputView local = is_away(out) ? local_buffer(kOutputSlot, part, 0) : part;
    finite = write(rows, local) && finite;
    if (is_away(out)) lease_->gpu().copy(local, part, lease_->threads());
  });
  if (out.memory == Memory::device) lease_->gpu().wait();
  return finite;
}

bool LocalPasses::predict(const Matrix& coefficients, const OutputView& out) {
  const DenseMatrix held = lend(backend(), coefficients);
  if (sparse_) return sparse_->predict(held, out);
  return write_blocks(out, [&](const Rows& rows, const OutputView& to) { return backend().predict(rows.x, held, to); });
}

bool LocalPasses::write_rows(const Projection& projection, const RowOutput& output, const OutputView& out) {
  return write_blocks(
      out, [&](const Rows& rows, const OutputView& to) { return backend().write_rows(rows, projection, output, to); });
}

DenseMatrix LocalPasses::robust_meat(const Projection& projection, int leverage_power) {
  return sum_blocks(everything(),
                    [&](const Rows& rows) { return backend().robust_meat(rows, projection, leverage_power); });
}

LeftOutErrors LocalPasses::leave_one_out(const Projection& projection) {
  LeftOutErrors all;
  for_each_block(everything(), [&](const Rows& rows, Index first) {
    LeftOutErrors part = backend().leave_one_out(rows, projection);
    for (Index& row : part.pivotal) row += first_row_ + first;
    all.merge(part);
  });
  return all;
}

Scan LocalPasses::scan() {
  const Index m = rows_.columns();
  Scan all;
  const auto take = [&](const Scan& part, Index first) {
    all.merge(part);
    if (all.first_bad == Scan::kClean) return;
    const Index row = first + all.first_bad / m;
    report_bad_value(rows_, row, all.first_bad % m, sample_here({&row, 1}, Memory::host)(0, all.first_bad % m));
  };
  if (sparse_) {
    take(sparse_->matrix().scan(rows_), 0);
  } else {
    for_each_block(everything(), [&](const Rows& rows, Index first) { take(backend().scan(rows), first); });
  }
  return all;
}

WeightTotals LocalPasses::weight_totals() {
  if (!rows_.weighted()) return {rows_.count(), 0};
  return lease_->owner_of(rows_.weights.memory).weight_totals(rows_.weights);
}

}  // namespace linreg
