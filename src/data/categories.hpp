// Columns of labels as numbered levels, on the host.
#pragma once

#include "backend/demeaning.hpp"
#include "data/lease.hpp"

namespace linreg {

/// Room for so many values in the host's memory, which are unspecified. Large ones get huge pages.
template <class T>
std::shared_ptr<T[]> allocate_on_host(Backend& host, Index count) {
  const DenseMatrix room = host.allocate(divide_up(count * Index{sizeof(T)}, sizeof(double)), 1);
  return {room.storage(), reinterpret_cast<T*>(room.data)};
}

/// A column in that memory. If it has to be copied there, `storage` gains the copy's owner.
MatrixView column_in(Memory memory, const MatrixView& column, const Lease& lease,
                     std::vector<std::shared_ptr<void>>& storage);

/// Whether a row counts, by weights on the host that may be absent.
inline bool has_weight(const MatrixView& weights, Index row) {
  return weights.cols == 0 || element(weights, row, 0) > 0;
}

struct Category {
  std::vector<Index> labels;           ///< Of the levels that have a row with weight, in ascending order.
  std::vector<Index> counts;           ///< Of those rows, for each level.
  std::shared_ptr<LevelCode[]> codes;  ///< For each row. One of weight zero has 0, whatever its label.

  [[nodiscard]] Index levels() const { return std::ssize(labels); }
  [[nodiscard]] Index occupied_levels() const { return levels() - std::ranges::count(counts, 0); }
  /// Its codes in the memory of the backend that computes. `storage` is as above.
  Grouping grouping(Index rows, const Lease& lease, std::vector<std::shared_ptr<void>>& storage) const;
};

/// Numbers the levels of each column, side by side on the threads of `lease`. The labels may lie on the `device`.
std::vector<Category> to_categories(std::span<const Labels> columns, const MatrixView& host_weights,
                                    const Device& device, const Lease& lease);

/// A row that its own level's effect fits exactly, so that it says nothing of the coefficients or the noise.
struct Singleton {
  Index row;
  Index category;  ///< In which it is alone.
};

/// Takes singletons out of the counts until none is left (Correia, 2015), and lists them in that order. O(rows).
std::vector<Singleton> remove_singletons(std::span<Category> categories, Index rows, const MatrixView& host_weights);

/// Whether all rows of each level of `inner` have the same level in `outer`.
bool is_nested(const Category& inner, const Category& outer, Index rows, const MatrixView& host_weights);

}  // namespace linreg
