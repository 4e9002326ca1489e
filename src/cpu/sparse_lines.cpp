#include "cpu/sparse_lines.hpp"

#include <linreg/sparse.hpp>

#include <numeric>
#include <utility>

namespace linreg::cpu {
namespace {

/// A block of this many entries stays in the second cache.
constexpr Index kLeastBlockEntries = Index{1} << 15;
/// A walk looks for an interrupt after this many rows.
constexpr Index kRowsBetweenPolls = 4096;

enum class Order { sorted, unsorted, bad };

/// The indices are one array, so it finds their range and counts their falls without regard to the lines, in a loop
/// that the compiler vectorises. The lines are sorted if every fall is at the start of one.
Order check_lines(const Lines& x, Range share) {
  const Index end = share.first + share.count;
  for (Index line = share.first; line < end; ++line) {
    if (!x.is_inside(line)) return Order::bad;
  }
  const Index from = x.start(share.first);
  const Index to = x.start(end);
  Order order = Order::sorted;
  if (from == to) return order;
  with_arrays(x, [&]<class Place>(const auto* /*values*/, const Place* indices) {
    Place least = indices[from];
    Place most = least;
    Index falls = 0;
    for (Index entry = from + 1; entry < to; ++entry) {
      least = std::min(least, indices[entry]);
      most = std::max(most, indices[entry]);
      falls += indices[entry] <= indices[entry - 1] ? 1 : 0;
    }
    for (Index line = share.first + 1; line < end; ++line) {
      const Index entry = x.start(line);
      if (entry > x.start(line - 1) && entry < to) falls -= indices[entry] <= indices[entry - 1] ? 1 : 0;
    }
    order = !x.is_index(least) || !x.is_index(most) ? Order::bad : falls > 0 ? Order::unsorted : Order::sorted;
  });
  return order;
}

void walk_csr(const Lines& x, Range range, const SparseLines::Visit& visit) {
  std::vector<Entry> entries;
  with_arrays(x, [&](const auto* values, const auto* indices) {
    const Index base = x.base;
    for (Index row = range.first; row < range.first + range.count; ++row) {
      if (row % kRowsBetweenPolls == 0) poll_interrupt();
      const Index from = x.start(row);
      const Index count = x.start(row + 1) - from;
      if (count > std::ssize(entries)) entries.resize(count);
      for (Index i = 0; i < count; ++i) entries[i] = {indices[from + i] - base, values[from + i]};
      visit(row, std::span(entries).first(count));
    }
  });
}

/// Each block of rows is transposed by a counting sort.
void walk_csc(const Lines& x, Range range, Index height, const SparseLines::Visit& visit) {
  ColumnRuns runs(x, range.first);
  std::vector<Index> starts;
  std::vector<Entry> entries;
  for (Index top = range.first, end = range.first + range.count; top < end; top += height) {
    poll_interrupt();
    const Index count = std::min(height, end - top);
    runs.advance(top + count);
    starts.assign(count + 2, 0);
    with_arrays(x, [&](const auto* values, const auto* indices) {
      const Index first = top + x.base;
      for (Index j = 0; j < x.lines; ++j) {
        for (Index entry = runs.from[j], to = runs.to[j]; entry < to; ++entry) ++starts[indices[entry] - first + 2];
      }
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      entries.resize(std::max<std::size_t>(entries.size(), starts.back()));
      for (Index j = 0; j < x.lines; ++j) {
        for (Index entry = runs.from[j], to = runs.to[j]; entry < to; ++entry)
          entries[starts[indices[entry] - first + 1]++] = {j, values[entry]};
      }
    });
    for (Index i = 0; i < count; ++i) visit(top + i, std::span(entries).subspan(starts[i], starts[i + 1] - starts[i]));
  }
}

}  // namespace

Index lower_bound(const Lines& x, Index line, Index index) {
  Index found = 0;
  with_arrays(x, [&](const auto* /*values*/, const auto* indices) {
    found = std::lower_bound(indices + x.start(line), indices + x.start(line + 1), index + x.base) - indices;
  });
  return found;
}

ColumnRuns::ColumnRuns(const Lines& x, Index first_row) : from(x.lines), to(x.lines), x_(x) {
  for (Index j = 0; j < x.lines; ++j) to[j] = first_row == 0 ? x.start(j) : lower_bound(x, j, first_row);
}

// The search doubles its step until it passes the block, and then bisects.
void ColumnRuns::advance(Index end_row) {
  from.swap(to);
  with_arrays(x_, [&](const auto* /*values*/, const auto* indices) {
    const Index limit = end_row + x_.base;
    for (Index j = 0; j < x_.lines; ++j) {
      const Index end = x_.start(j + 1);
      Index entry = end_row == x_.length ? end : from[j];
      for (Index step = 1; entry + step <= end && indices[entry + step - 1] < limit; step *= 2) entry += step;
      const Index most = std::min(end, 2 * entry - from[j] + 1);
      entry = std::lower_bound(indices + entry, indices + most, limit) - indices;
      to[j] = entry;
    }
  });
}

SparseLines::SparseLines(const MatrixView& x, int threads) : view_(x), threads_(threads) {
  const Lines lines(x);
  const Index from = std::clamp<Index>(lines.given_offset(0), 0, lines.count + 1);
  entries_ = std::clamp<Index>(lines.given_offset(lines.lines), 0, lines.count + 1) - from;
  const Order order = std::ranges::max(map_shares({0, lines.lines}, static_cast<double>(entries_ + lines.lines), 0,
                                                  [&](Range share) { return check_lines(lines, share); }));
  if (order == Order::bad) report_bad_structure(lines);
  is_sorted_ = order == Order::sorted;
  may_repeat_ = !is_sorted_;
}

Index SparseLines::rows_with(Index each) const {
  const auto rows = static_cast<double>(view_.rows);
  const auto wanted = static_cast<double>(std::max(kLeastBlockEntries, each * view_.cols));
  return static_cast<Index>(std::clamp(rows * wanted / (static_cast<double>(entries_) + rows), 1.0, rows));
}

bool SparseLines::has_repeats() const {
  const Lines x(view_);
  return std::ranges::max(map_shares(static_cast<double>(x.length), [&](Range share) {
           std::vector<Index> last_row(x.length, -1);
           int repeats = 0;
           for (Index row = share.first; row < share.first + share.count && repeats == 0; ++row) {
             for (Index entry = x.start(row), to = x.start(row + 1); entry < to; ++entry)
               repeats |= std::exchange(last_row[x.index(entry)], row) == row ? 1 : 0;
           }
           return repeats;
         })) != 0;
}

void SparseLines::prepare_rows() {
  if (!is_sorted_) prepare_csr();
}

void SparseLines::prepare_csr() {
  if (view_.sparse.format == Format::csc) turn_to_copy();
}

void SparseLines::prepare_products() {
  prepare_rows();
  if (!may_repeat_ || view_.type != ElementType::f32) return;
  if (has_repeats()) turn_to_copy();
  may_repeat_ = false;
}

void SparseLines::turn_to_copy() {
  RowsCopy copied = copy(view_.rows, [&](const Visit& visit) { for_each_row({0, view_.rows}, visit); });
  view_ = copied.x;
  storage_ = std::move(copied.storage);
  entries_ = view_.sparse.count;
  may_repeat_ = false;
}

void SparseLines::for_each_row(Range range, const Visit& visit) const {
  constexpr Index kEntriesForColumn = 16;  // A cache line of indices.
  const Lines x(view_);
  if (x.format == Format::csr) return walk_csr(x, range, merging(visit));
  walk_csc(x, range, is_sorted_ ? rows_with(kEntriesForColumn) : view_.rows, merging(visit));
}

// `places` numbers each column's latest entry, among those of all rows so far.
SparseLines::Visit SparseLines::merging(const Visit& visit) const {
  if (!may_repeat_) return visit;
  return [&visit, x = Lines(view_), places = std::vector<Index>(view_.cols, -1), merged = std::vector<Entry>(),
          first = Index{0}](Index row, std::span<const Entry> entries) mutable {
    merged.resize(std::max(merged.size(), entries.size()));
    Index count = 0;
    for (const auto [column, value] : entries) {
      if (const Index place = places[column] - first; place >= 0) {
        merged[place].value = x.add(merged[place].value, value);
      } else {
        places[column] = first + count;
        merged[count++] = {column, value};
      }
    }
    first += count;
    visit(row, std::span(merged).first(count));
  };
}

RowsCopy SparseLines::gather(std::span<const Index> chosen) const {
  return copy(std::ssize(chosen), [&](const Visit& visit) {
    const Visit merged = merging(visit);
    for (const Index row : chosen) walk_csr(Lines(view_), {row, 1}, merged);
  });
}

RowsCopy SparseLines::copy(Index count, const std::function<void(const Visit&)>& walk) const {
  struct Arrays {
    std::vector<double> values;
    std::vector<Index> offsets{0}, indices;
  };
  const auto to = std::make_shared<Arrays>();
  const auto expected = static_cast<double>(entries_) / static_cast<double>(view_.rows) * static_cast<double>(count);
  to->values.reserve(static_cast<std::size_t>(expected) + 1);
  to->indices.reserve(to->values.capacity());
  walk([&](Index /*row*/, std::span<const Entry> entries) {
    for (const auto [column, value] : entries) {
      to->values.push_back(value);
      to->indices.push_back(column);
    }
    to->offsets.push_back(std::ssize(to->values));
  });
  return {
      {csr(to->values.data(), to->offsets.data(), to->indices.data(), count, view_.cols, to->offsets.back()), {}, {}},
      to};
}

}  // namespace linreg::cpu
