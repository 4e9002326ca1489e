#include "models/penalties/sparse_columns.hpp"

#include <cstring>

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

}  // namespace linreg::penalties
