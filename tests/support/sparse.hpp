// Sparse problems, and sparse matrices as a caller might hold them.
#pragma once

#include <algorithm>

#include "support/device_memory.hpp"
#include "support/problem.hpp"

namespace linreg::test {

/// As `random_problem`, but a row has about `stored` values that are not zero.
inline Problem sparse_problem(Index n, Index d, Index stored, Index k = 1, bool weighted = false) {
  Problem problem = random_problem(n, d, k, weighted);
  std::mt19937_64 random(n + d);
  for (double& value : problem.x.reshaped()) value = static_cast<Index>(random() % d) < stored ? value : 0;
  problem.y = problem.x * random_matrix(d, k, random) + random_matrix(n, k, random);
  return problem;
}

struct SparseStorage {
  Format format = Format::csr;
  ElementType type = ElementType::f64;
  int index_size = 4, offset_size = 4;
  int base = 0;
  bool shuffled = false;
  bool repeated = false;  ///< Some values are stored as two halves, and some zeros as two values that cancel.
};

struct StoredSparse {
  StoredSparse(const Matrix& x, SparseStorage given, Memory memory) : storage(given), offsets{given.base} {
    const Matrix lines = storage.format == Format::csr ? x.transpose() : x;
    std::mt19937_64 random(x.size());
    for (const auto& line : lines.colwise()) {
      std::vector<std::pair<Index, double>> entries;
      for (Index i = 0; i < line.size(); ++i) {
        if (storage.repeated && random() % (line[i] != 0 ? 3 : 200) == 0) {
          entries.emplace_back(i, line[i] != 0 ? line[i] / 2 : 5);
          entries.emplace_back(i, line[i] != 0 ? line[i] / 2 : -5);
        } else if (line[i] != 0) {
          entries.emplace_back(i, line[i]);
        }
      }
      if (storage.shuffled) std::ranges::shuffle(entries, random);
      for (const auto& [index, value] : entries) {
        indices.push_back(index + storage.base);
        values.push_back(value);
      }
      offsets.push_back(std::ssize(values) + storage.base);
    }
    view = {nullptr, storage.type, memory, x.rows(), x.cols()};
    place();
  }

  /// Points the view at copies of the three arrays.
  void place() {
    const auto integers = [&](const std::vector<Index>& from, int size) {
      return size == 4 ? copy<std::int32_t>(from) : copy<Index>(from);
    };
    view.sparse = {storage.type == ElementType::f32 ? copy<float>(values) : copy<double>(values),
                   integers(offsets, storage.offset_size),
                   integers(indices, storage.index_size),
                   std::ssize(values),
                   storage.format,
                   static_cast<std::uint8_t>(storage.offset_size),
                   static_cast<std::uint8_t>(storage.index_size),
                   static_cast<std::uint8_t>(storage.base)};
  }

  template <class T, class From>
  const void* copy(const std::vector<From>& from) {
    if (from.empty()) return nullptr;
    const auto typed = std::make_shared<std::vector<T>>(from.begin(), from.end());
    if (view.memory == Memory::host) return owners.emplace_back(typed, typed->data()).get();
    return owners.emplace_back(copy_to_device(typed->data(), from.size() * sizeof(T))).get();
  }

  SparseStorage storage;
  std::vector<double> values;
  std::vector<Index> offsets, indices;
  MatrixView view;
  std::vector<std::shared_ptr<void>> owners;
};

}  // namespace linreg::test
