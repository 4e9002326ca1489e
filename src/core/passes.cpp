#include "core/passes.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/message.hpp"
#include "core/views.hpp"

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

}  // namespace

Passes::Passes(const Device& device, const Rows& rows, double flops, const MatrixView& out)
    : rows_(rows), lease_(device, std::array{rows.x, rows.y, rows.weights, out}, flops), block_rows_(rows.count()) {
  const std::array views{rows.x, rows.y, rows.weights, out};
  Index away = 0;
  for (const MatrixView& view : views) away += is_away(view) ? bytes_per_row(view) : 0;
  if (away == 0) return;
  const bool on_host = lease_.memory() == Memory::host;
  const Index slack = 2 * std::ssize(views) * kAlignment;
  const Index whole = away * rows.count() + slack;
  const Index room = on_host ? kHostBlockBytes : lease_.gpu().room(whole);
  const Index sides = on_host || whole <= room ? 1 : 2;
  block_rows_ = std::clamp((room - slack) / sides / away, Index{1}, rows.count());

  const Index bytes = sides * away * block_rows_ + slack;
  if (on_host) host_arena_.resize(bytes / sizeof(double));
  auto* const arena = static_cast<char*>(on_host ? host_arena_.data() : lease_.gpu().arena(bytes));
  Index used = 0;
  for (std::size_t slot = 0; slot < views.size(); ++slot) {
    buffers_[slot] = arena + used;
    if (is_away(views[slot])) used += round_up(bytes_per_row(views[slot]) * block_rows_, kAlignment);
  }
  side_bytes_ = (sides - 1) * used;
}

OutputView Passes::local_buffer(int slot, const MatrixView& like, int side) {
  return compact_like(like, buffers_[slot] + side * side_bytes_, lease_.memory());
}

Rows Passes::bring(Rows part, int side) {
  int slot = 0;
  for (MatrixView* view : {&part.x, &part.y, &part.weights}) {
    if (is_away(*view)) {
      const OutputView local = local_buffer(slot, *view, side);
      lease_.gpu().copy(*view, local, threads());
      *view = static_cast<const MatrixView&>(local);
    }
    ++slot;
  }
  return part;
}

Rows Passes::local_rows(Index first, Index count) {
  if (block_rows_ < rows_.count()) return bring(rows_.slice(first, count), 0);
  if (!whole_) whole_ = bring(rows_, 0);
  return whole_->slice(first, count);
}

template <class F>
void Passes::for_each_block(F visit) {
  ++count_;
  const auto height = [&](Index first) { return std::min(block_rows_, rows_.count() - first); };
  std::optional<Rows> next;
  for (Index first = 0; first < rows_.count(); first += block_rows_) {
    const Rows block = next ? *next : local_rows(first, height(first));
    if (const Index after = first + block_rows_; side_bytes_ > 0 && after < rows_.count()) {
      if (first == 0) lease_.gpu().wait();  // The two streams share their pinned buffers.
      lease_.gpu().meanwhile(
          [&, after] { next = bring(rows_.slice(after, height(after)), after / block_rows_ % 2 == 0 ? 0 : 1); });
    }
    visit(block, first);
  }
}

template <class Pass>
auto Passes::sum_blocks(Pass pass) {
  decltype(pass(rows_)) result;
  std::vector<Pair> totals;
  for_each_block([&](const Rows& block, Index /*first*/) {
    result = pass(block);
    if (block.count() == rows_.count()) return;
    totals.resize(result.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
      totals[i] += Pair{result[i]};
      if constexpr (std::is_same_v<decltype(result), std::vector<Pair>>) {
        result[i] = totals[i];
      } else {
        result[i] = rounded(totals[i]);
      }
    }
  });
  return result;
}

std::vector<double> Passes::sample(std::span<const Index> chosen) {
  std::vector<double> values(rows_.weighted() ? 0 : chosen.size(), 1.0);
  values.reserve(chosen.size() * rows_.columns());
  for (const MatrixView& view : {rows_.weights, rows_.x, rows_.y}) {
    if (view.memory == Memory::device) {
      const std::vector<double> part = lease_.gpu().sample(view, chosen);
      values.insert(values.end(), part.begin(), part.end());
      continue;
    }
    for (Index col = 0; col < view.cols; ++col) {
      for (const Index row : chosen) values.push_back(element(view, row, col));
    }
  }
  return values;
}

std::vector<double> Passes::gram(const GramRequest& request) {
  return sum_blocks([&](const Rows& block) { return lease_.backend().gram(block, request); });
}

std::vector<double> Passes::gradient(std::span<const double> coefficients, bool subtract_y) {
  return sum_blocks([&](const Rows& block) {
    return lease_.backend().gradient({block.x, subtract_y ? block.y : MatrixView{}, block.weights}, coefficients);
  });
}

std::vector<Pair> Passes::exact_gradient(const Frame& frame, const Combinations& residuals) {
  Frame unshifted = frame;
  std::ranges::fill(unshifted.shift, 0.0);
  unshifted.checked = true;
  return sum_blocks([&](const Rows& block) { return lease_.backend().exact_gradient(block, unshifted, residuals); });
}

bool Passes::predict(std::span<const double> coefficients, const OutputView& out) {
  bool finite = true;
  for_each_block([&](const Rows& block, Index first) {
    const OutputView part = out.slice_rows(first, block.count());
    const OutputView local = is_away(out) ? local_buffer(kOutputSlot, part, 0) : part;
    finite = lease_.backend().predict(block.x, coefficients, local) && finite;
    if (is_away(out)) lease_.gpu().copy(local, part, threads());
  });
  if (out.memory == Memory::device) lease_.gpu().wait();
  return finite;
}

std::vector<double> Passes::scan() {
  const Index m = rows_.columns();
  std::vector<double> largest(m, 0.0);
  for_each_block([&](const Rows& block, Index first) {
    const Scan found = lease_.backend().scan(block);
    if (found.first_bad != Scan::kClean) {
      const Index row = first + found.first_bad / m;
      report_bad_value(rows_, row, found.first_bad % m, sample({&row, 1})[found.first_bad % m]);
    }
    for (Index j = 0; j < m; ++j) largest[j] = std::max(largest[j], found.largest[j]);
  });
  if (largest[0] == 0) fail(ErrorCode::invalid_data, "all weights are zero");
  return largest;
}

std::vector<double> Passes::epoch(std::span<const double> coefficients, Index size, std::span<const Index> order,
                                  Step step) {
  if (size > block_rows_) {
    fail(ErrorCode::out_of_memory, "a mini-batch of ", size, " rows is too large to bring over at once: ", block_rows_,
         " fit");
  }
  ++count_;
  const double decay_per_row = step.decay / static_cast<double>(size);
  lease_.backend().start_steps(coefficients);
  for (const Index batch : order) {
    const Index count = std::min(size, rows_.count() - batch * size);
    step.decay = decay_per_row * static_cast<double>(count);
    lease_.backend().step(local_rows(batch * size, count), step);
  }
  return lease_.backend().finish_steps();
}

bool Passes::cholesky(Index order, std::span<double> h, std::span<double> b) {
  return order == 0 || lease_.backend().cholesky(order, h, b);
}

}  // namespace linreg
