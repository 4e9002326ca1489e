#include "models/penalties/sparse_columns.hpp"

#include <cstring>
#include <numeric>

#include "backend/sparse_matrix.hpp"

namespace linreg::penalties {
namespace {

/// The arrays of a sparse view, wherever they have had to be copied.
struct Storage {
  std::vector<Index> offsets{0}, indices;
  std::vector<double> values;  // Only room: they keep their type.
  std::vector<DenseMatrix> copies;

  /// Points the view at its arrays in the memory of `backend`.
  void bring(MatrixView& x, Backend& backend, const Lease& lease) {
    if (x.memory == backend.memory()) return;
    const std::array pointers{&x.sparse.values, &x.sparse.offsets, &x.sparse.indices};
    const std::array arrays = arrays_of(x);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].cols == 0) continue;
      copies.push_back(backend.allocate(arrays[i].rows, 1));
      lease.gpu().copy(arrays[i], compact_like(arrays[i], copies.back().data, backend.memory()), lease.threads());
      *pointers[i] = copies.back().data;
    }
    lease.gpu().wait();
    x.memory = backend.memory();
  }
};

}  // namespace

RowsCopy with_sparse_columns(const LocalPasses& local, std::span<const Index> chosen) {
  Lease& lease = local.lease();
  const auto storage = std::make_shared<Storage>();
  RowsCopy some{local.rows(), storage};
  storage->bring(some.x, lease.host(), lease);
  const Lines x(some.x);

  Indices entries;
  if (x.format == Format::csc) {
    for (const Index j : chosen) {
      for (Index entry = x.start(j); entry < x.start(j + 1); ++entry) {
        entries.push_back(entry);
        storage->indices.push_back(x.index(entry));
      }
      storage->offsets.push_back(std::ssize(entries));
    }
  } else {
    Indices places(x.length, -1);
    for (Index c = 0; c < std::ssize(chosen); ++c) places[chosen[c]] = c;
    for (Index i = 0; i < x.lines; ++i) {
      for (Index entry = x.start(i), end = x.start(i + 1); entry < end; ++entry) {
        const Index place = places[x.index(entry)];
        if (place < 0) continue;
        entries.push_back(entry);
        storage->indices.push_back(place);
      }
      storage->offsets.push_back(std::ssize(entries));
    }
  }
  const Index size = size_of(x.type);
  storage->values.resize(entries.size());
  for (Index i = 0; i < std::ssize(entries); ++i) {
    std::memcpy(reinterpret_cast<char*>(storage->values.data()) + i * size,
                static_cast<const char*>(x.values) + entries[i] * size, size);
  }

  some.x.cols = std::ssize(chosen);
  some.x.sparse = {storage->values.data(),
                   storage->offsets.data(),
                   storage->indices.data(),
                   std::ssize(entries),
                   x.format,
                   sizeof(Index),
                   sizeof(Index),
                   0};
  storage->bring(some.x, lease.backend(), lease);
  return some;
}

UnitColumns::UnitColumns(const MatrixView& x, const Indices& kept, Vector weight_roots, const Vector& centres,
                         const Vector& to_unit)
    : starts(x.cols + 1), roots(std::move(weight_roots)), means(centres.cwiseProduct(to_unit)) {
  // A column whose mean is more than this many spreads would lose digits. It is mostly stored, and is filled in.
  constexpr double kMostImplicitMean = 2;
  const Lines lines(x);
  const Index n = std::ssize(kept);
  const double most_mean = kMostImplicitMean / roots.norm();
  const auto is_filled = [&](Index j) { return std::abs(means[j]) > most_mean; };
  Indices last_row(x.cols, -1);  // It shows where an index is repeated.
  const auto for_each_entry = [&](auto visit) {
    std::ranges::fill(last_row, -1);
    for (Index i = 0; i < n; ++i) {
      for (Index entry = lines.start(kept[i]), end = lines.start(kept[i] + 1); entry < end; ++entry) {
        const Index j = lines.index(entry);
        visit(i, j, entry, std::exchange(last_row[j], i) != i);
      }
    }
  };
  for_each_entry([&](Index /*i*/, Index j, Index /*entry*/, bool is_new) { starts[j + 1] += is_new ? 1 : 0; });
  for (Index j = 0; j < x.cols; ++j) starts[j + 1] = starts[j] + (is_filled(j) ? n : starts[j + 1]);
  rows.resize(starts.back());
  values.resize(starts.back());
  Indices ends = starts;
  for_each_entry([&](Index i, Index j, Index entry, bool is_new) {
    const Index at = is_filled(j) ? starts[j] + i : (ends[j] += is_new ? 1 : 0) - 1;
    rows[at] = static_cast<std::int32_t>(i);
    values[at] = is_new ? lines.value(entry) : lines.add(values[at], lines.value(entry));
  });
  for (Index j = 0; j < x.cols; ++j) {
    double centre = 0;
    if (is_filled(j)) {
      std::iota(rows.begin() + starts[j], rows.begin() + starts[j + 1], 0);
      centre = centres[j];
      means[j] = 0;
    }
    for (Index at = starts[j]; at < starts[j + 1]; ++at)
      values[at] = (values[at] - centre) * roots[rows[at]] * to_unit[j];
  }
}

double UnitColumns::cost_of(const Indices& columns) const {
  constexpr Index kEntriesForStep = 10;  // What a column costs besides its entries.
  Index cost = 0;
  for (const Index j : columns) cost += starts[j + 1] - starts[j] + kEntriesForStep;
  return static_cast<double>(cost);
}

}  // namespace linreg::penalties
