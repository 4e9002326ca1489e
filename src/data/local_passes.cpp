#include "data/local_passes.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "base/errors.hpp"
#include "base/views.hpp"
#include "cpu/backend.hpp"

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

/// For the room that a vector has reserved. Faults on small pages take longer than copying a wide X does.
void ask_for_huge_pages(std::vector<double>& values) {
  constexpr std::size_t kPage = 2 << 20;
  void* start = values.data();
  std::size_t bytes = values.capacity() * sizeof(double);
  if (std::align(kPage, kPage, start, bytes) != nullptr) madvise(start, bytes / kPage * kPage, MADV_HUGEPAGE);
}

double flops_of(const Rows& rows, Work work) {
  const auto d = static_cast<double>(rows.x.cols);
  if (work == Work::reading || rows.count() <= rows.x.cols) return 0;
  return static_cast<double>(rows.count()) * d * (d + 2 * static_cast<double>(rows.y.cols));
}

}  // namespace

LocalPasses::LocalPasses(const Device& device, const Rows& rows, Work work, const MatrixView& out, const Labels& labels)
    : rows_(rows),
      lease_(std::make_shared<Lease>(device, std::array{rows.x, rows.y, rows.weights, out, view_of(labels)},
                                     flops_of(rows, work))),
      block_rows_(rows.count()),
      labels_(labels) {
  const std::array views{rows.x, rows.y, rows.weights, out};
  Index away = 0;
  for (const MatrixView& view : views) away += is_away(view) ? bytes_per_row(view) : 0;
  if (away == 0) return;
  const bool on_host = lease_->memory() == Memory::host;
  const Index slack = 2 * std::ssize(views) * kAlignment;
  const Index whole = away * rows.count() + slack;
  const Index room = on_host ? kHostBlockBytes : lease_->gpu().available_bytes(whole);
  const Index sides = on_host || whole <= room ? 1 : 2;
  block_rows_ = std::clamp((room - slack) / sides / away, Index{1}, rows.count());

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

OutputView LocalPasses::local_buffer(int slot, const MatrixView& like, int side) {
  return compact_like(like, buffers_[slot] + side * side_bytes_, lease_->memory());
}

Rows LocalPasses::bring(Rows part, int side) {
  int slot = 0;
  for (MatrixView* view : {&part.x, &part.y, &part.weights}) {
    if (is_away(*view)) {
      const OutputView local = local_buffer(slot, *view, side);
      lease_->gpu().copy(*view, local, threads());
      *view = static_cast<const MatrixView&>(local);
    }
    ++slot;
  }
  return part;
}

Rows LocalPasses::local_rows(Index first, Index count) {
  if (block_rows_ < rows_.count()) return bring(rows_.slice(first, count), 0);
  if (!whole_) whole_ = bring(rows_, 0);
  return whole_->slice(first, count);
}

/// `visit` gets the block, and the number of its first row among those here.
void LocalPasses::for_each_block(Range range, const std::function<void(const Rows&, Index)>& visit) {
  const Index start = std::max(Index{0}, range.first - first_row_);
  const Index end = std::min(rows_.count(), range.first + range.count - first_row_);
  std::optional<Rows> next;
  int side = 0;
  for (Index first = start; first < end; first += block_rows_) {
    const Rows block = next ? *next : local_rows(first, std::min(block_rows_, end - first));
    if (const Index after = first + block_rows_; side_bytes_ > 0 && after < end) {
      if (first == start) lease_->gpu().wait();  // The two streams share their pinned buffers.
      lease_->gpu().overlap_upload(
          [&, after] { next = bring(rows_.slice(after, std::min(block_rows_, end - after)), side ^= 1); });
    }
    visit(block, first);
  }
}

template <class Pass>
auto LocalPasses::sum_blocks(Range range, Pass pass) {
  decltype(pass(rows_)) result;
  std::vector<DoubleDouble> totals;
  for_each_block(range, [&](const Rows& block, Index /*first*/) {
    result = pass(block);
    if (block_rows_ == rows_.count()) return;
    totals.resize(result.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
      totals[i] += DoubleDouble{result[i]};
      if constexpr (std::is_same_v<decltype(result), std::vector<DoubleDouble>>) {
        result[i] = totals[i];
      } else {
        result[i] = rounded(totals[i]);
      }
    }
  });
  return result;
}

std::vector<double> LocalPasses::sample_here(std::span<const Index> chosen) {
  std::vector<double> values;
  values.reserve(chosen.size() * rows_.columns());
  ask_for_huge_pages(values);
  values.resize(rows_.weighted() ? 0 : chosen.size(), 1.0);
  for (const MatrixView& view : {rows_.weights, rows_.x, rows_.y}) {
    if (view.memory == Memory::device) {
      const std::vector<double> part = lease_->gpu().sample(view, chosen);
      values.insert(values.end(), part.begin(), part.end());
      continue;
    }
    const std::size_t start = values.size();
    values.resize(start + chosen.size() * view.cols);
    constexpr Index kTogether = 16;  // Columns that share cache lines, if the view is row-major.
    for (Index left = 0; left < view.cols; left += kTogether) {
      for (std::size_t i = 0; i < chosen.size(); ++i) {
        for (Index col = left; col < std::min(view.cols, left + kTogether); ++col)
          values[start + col * chosen.size() + i] = element(view, chosen[i], col);
      }
    }
  }
  return values;
}

std::vector<double> LocalPasses::sample(std::span<const Index> chosen) {
  std::vector<Index> here;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (chosen[i] < first_row_ || chosen[i] >= first_row_ + rows_.count()) continue;
    here.push_back(chosen[i] - first_row_);
    places.push_back(i);
  }
  if (here.empty()) return {};
  std::vector<double> found = sample_here(here);
  if (here.size() == chosen.size()) return found;
  std::vector<double> values(chosen.size() * rows_.columns());
  for (std::size_t i = 0; i < found.size(); ++i)
    values[i / here.size() * chosen.size() + places[i % here.size()]] = found[i];
  return values;
}

std::vector<double> LocalPasses::gram(const GramRequest& request) {
  return sum_blocks(everything(), [&](const Rows& block) { return lease_->backend().gram(block, request); });
}

std::vector<double> LocalPasses::gradient(std::span<const double> coefficients, bool subtract_y, Range range) {
  return sum_blocks(range, [&](const Rows& block) {
    return lease_->backend().gradient({block.x, subtract_y ? block.y : MatrixView{}, block.weights}, coefficients);
  });
}

std::vector<DoubleDouble> LocalPasses::exact_gradient(const Frame& frame, const Combinations& residuals) {
  return sum_blocks(everything(),
                    [&](const Rows& block) { return lease_->backend().exact_gradient(block, frame, residuals); });
}

bool LocalPasses::write_blocks(const OutputView& out,
                               const std::function<bool(const Rows&, const OutputView&)>& write) {
  bool finite = true;
  for_each_block(everything(), [&](const Rows& block, Index first) {
    const OutputView part = out.slice_rows(first, block.count());
    const OutputView local = is_away(out) ? local_buffer(kOutputSlot, part, 0) : part;
    finite = write(block, local) && finite;
    if (is_away(out)) lease_->gpu().copy(local, part, threads());
  });
  if (out.memory == Memory::device) lease_->gpu().wait();
  return finite;
}

bool LocalPasses::predict(std::span<const double> coefficients, const OutputView& out) {
  return write_blocks(out, [&](const Rows& block, const OutputView& to) {
    return lease_->backend().predict(block.x, coefficients, to);
  });
}

bool LocalPasses::write_projection(const Projection& projection, const OutputView& out) {
  return write_blocks(out, [&](const Rows& block, const OutputView& to) {
    return lease_->backend().project(block, projection, to, {}).finite;
  });
}

Projected LocalPasses::project(const Projection& projection) {
  Projected all;
  for_each_block(everything(), [&](const Rows& block, Index first) {
    Projected part = lease_->backend().project(block, projection, {}, {});
    for (Index& row : part.pivotal) row += first_row_ + first;
    all.merge(part);
  });
  return all;
}

Scan LocalPasses::scan() {
  const Index m = rows_.columns();
  Scan all;
  for_each_block(everything(), [&](const Rows& block, Index first) {
    all.merge(lease_->backend().scan(block));
    if (all.first_bad == Scan::kClean) return;
    const Index row = first + all.first_bad / m;
    report_bad_value(rows_, row, all.first_bad % m, sample_here({&row, 1})[all.first_bad % m]);
  });
  return all;
}

WeightTotals LocalPasses::weight_totals() {
  if (!rows_.weighted()) return {rows_.count(), 0};
  if (rows_.weights.memory == Memory::device) return lease_->gpu().weight_totals(rows_.weights);
  return cpu::make_backend(threads())->weight_totals(rows_.weights);
}

std::vector<double> LocalPasses::epoch(std::span<const double> coefficients, const Batches& batches) {
  const Index size = batches.size;
  if (size > block_rows_) {
    fail(ErrorCode::out_of_memory, "a mini-batch of ", size, " rows is too large to bring over at once: ", block_rows_,
         " fit");
  }
  lease_->backend().start_steps(coefficients);
  if (block_rows_ == rows_.count()) {
    lease_->backend().take_steps(local_rows(0, rows_.count()), batches);
  } else {
    constexpr Index kOnly = 0;
    for (const Index batch : batches.order) {
      const Range range = batches.at(batch, rows_.count()).first;
      lease_->backend().take_steps(local_rows(range.first, range.count), {size, {&kOnly, 1}, batches.step});
    }
  }
  return lease_->backend().finish_steps();
}

bool LocalPasses::cholesky(Index order, std::span<double> h, std::span<double> b) {
  return lease_->backend().cholesky(order, h, b);
}

}  // namespace linreg
