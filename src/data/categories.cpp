#include "data/categories.hpp"

#include <numeric>

#include "base/errors.hpp"
#include "base/host_algebra.hpp"
#include "base/parallel.hpp"

namespace linreg {
namespace {

constexpr Index kMostLevels = std::numeric_limits<LevelCode>::max();
/// Below so many rows, waking threads takes longer than numbering labels does.
constexpr Index kFewestSharedRows = Index{1} << 15;

/// Numbers labels in the order of their first rows, in a hash table with linear probing. It is several times faster
/// than a sort, or than the nodes of std::unordered_map.
class FirstSeen {
 public:
  explicit FirstSeen(std::vector<Index>& labels) : labels_(labels) {}

  LevelCode number(Index label) {
    Slot& slot = find(label);
    if (slot.code >= 0) return slot.code;
    if (std::ssize(labels_) == kMostLevels)
      fail(ErrorCode::invalid_argument, "a category can have at most ", kMostLevels, " levels");
    slot = {label, static_cast<LevelCode>(labels_.size())};
    labels_.push_back(label);
    if (2 * labels_.size() > slots_.size()) {
      for (const Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (old.code >= 0) find(old.label) = old;
      }
    }
    return static_cast<LevelCode>(labels_.size() - 1);
  }

 private:
  struct Slot {
    Index label = 0;
    LevelCode code = -1;
  };

  Slot& find(Index label) {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const std::uint64_t mixed = static_cast<std::uint64_t>(label) * kGoldenRatio;
    for (std::uint64_t place = (mixed ^ mixed >> 32) * kGoldenRatio >> 32;; ++place) {
      Slot& slot = slots_[place & (slots_.size() - 1)];
      if (slot.code < 0 || slot.label == label) return slot;
    }
  }

  std::vector<Index>& labels_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

/// Drops the levels that have no rows, and numbers the rest in the order of their labels.
void renumber(Category& category, Index rows) {
  if (std::ranges::is_sorted(category.labels) && category.occupied_levels() == category.levels()) return;
  Indices order = first_indices(category.levels());
  std::erase_if(order, [&](Index level) { return category.counts[level] == 0; });
  const auto label_of = [&](Index level) { return category.labels[level]; };
  if (!std::ranges::is_sorted(order, {}, label_of)) std::ranges::sort(order, {}, label_of);
  std::vector<LevelCode> renamed(category.levels());
  for (Index code = 0; code < std::ssize(order); ++code) renamed[order[code]] = static_cast<LevelCode>(code);
  for (LevelCode& code : std::span(category.codes.get(), rows)) code = renamed[code];
  category.labels = pick(category.labels, order);
  category.counts = pick(category.counts, order);
}

template <class Label>
Category to_category(std::span<const Label> labels, const MatrixView& host_weights, Backend& host) {
  const Index n = std::ssize(labels);
  Category category{{}, {}, allocate_on_host<LevelCode>(host, n)};
  LevelCode* const codes = category.codes.get();
  const MatrixView weights = host_weights;  // A copy, which no store can change.
  const auto number_rows = [&](auto code_of) {
    for (Index i = 0; i < n; ++i) {
      if (has_weight(weights, i)) {
        codes[i] = code_of(labels[i]);
        ++category.counts[codes[i]];
      } else {
        codes[i] = 0;
      }
    }
  };
  Label least = labels[0];
  Label most = labels[0];
  for (const Label label : labels) least = std::min(least, label), most = std::max(most, label);
  const auto span = static_cast<std::uint64_t>(most) - static_cast<std::uint64_t>(least);
  if (span < static_cast<std::uint64_t>(std::min(n, kMostLevels))) {  // Labels this close are their own hash.
    for (Index step = 0; step <= static_cast<Index>(span); ++step) category.labels.push_back(least + step);
    category.counts.resize(span + 1);
    number_rows([least](Label label) { return static_cast<LevelCode>(label - least); });
  } else {
    FirstSeen seen(category.labels);
    number_rows([&](Label label) {
      const LevelCode code = seen.number(label);
      if (code == std::ssize(category.counts)) category.counts.push_back(0);
      return code;
    });
  }
  renumber(category, n);
  return category;
}

}  // namespace

MatrixView column_in(Memory memory, const MatrixView& column, const Lease& lease,
                     std::vector<std::shared_ptr<void>>& storage) {
  if (column.cols == 0 || column.memory == memory) return column;
  const DenseMatrix room =
      lease.owner_of(memory).allocate(divide_up(column.rows * size_of(column.type), sizeof(double)), 1);
  const OutputView copy = compact_like(column, room.data, memory);
  lease.gpu().copy(column, copy, lease.threads());
  storage.push_back(room.storage());
  return static_cast<const MatrixView&>(copy);
}

Grouping Category::grouping(Index rows, const Lease& lease, std::vector<std::shared_ptr<void>>& storage) const {
  const MatrixView there = column_in(lease.memory(), view_of(linreg::labels(codes.get(), rows)), lease, storage);
  return {static_cast<const LevelCode*>(there.data), levels()};
}

std::vector<Category> to_categories(std::span<const Labels> columns, const MatrixView& host_weights,
                                    const Device& device, const Lease& lease) {
  std::vector<std::shared_ptr<void>> storage;
  std::vector<const void*> held;
  for (const Labels& labels : columns) {
    const std::array views{view_of(labels)};
    // Labels on a GPU have a lease of their own, since the rows may need none.
    const bool is_here = labels.memory == Memory::host;
    held.push_back(is_here ? views[0].data : column_in(Memory::host, views[0], Lease(device, views, 0), storage).data);
  }
  std::vector<Category> categories(columns.size());
  const auto n = static_cast<std::size_t>(columns[0].count);
  const int parts = columns[0].count < kFewestSharedRows ? 1 : std::min(lease.threads(), static_cast<int>(held.size()));
  for_each_part(parts, [&](int part) {
    for (std::size_t c = part; c < held.size(); c += parts) {
      const auto number = [&]<class Label>(const Label* /*of_this_type*/) {
        return to_category(std::span(static_cast<const Label*>(held[c]), n), host_weights, lease.host());
      };
      categories[c] = columns[c].data32 != nullptr ? number(columns[c].data32) : number(columns[c].data);
    }
  });
  return categories;
}

std::vector<Singleton> remove_singletons(std::span<Category> categories, Index rows, const MatrixView& host_weights) {
  std::vector<std::pair<Index, Index>> waiting;  // Categories and their levels that have, or had, one row.
  for (Index c = 0; c < std::ssize(categories); ++c) {
    for (Index level = 0; level < categories[c].levels(); ++level) {
      if (categories[c].counts[level] == 1) waiting.emplace_back(c, level);
    }
  }
  if (waiting.empty()) return {};
  // The exclusive or of the numbers of a level's rows is the number of its last one.
  std::vector<Indices> members;
  for (const Category& category : categories) {
    Indices& of_levels = members.emplace_back(category.levels());
    for (Index i = 0; i < rows; ++i) of_levels[category.codes[i]] ^= has_weight(host_weights, i) ? i : 0;
  }
  std::vector<Singleton> singletons;
  for (std::size_t next = 0; next < waiting.size(); ++next) {
    const auto [alone_in, lone_level] = waiting[next];
    if (categories[alone_in].counts[lone_level] == 0) continue;
    const Index row = members[alone_in][lone_level];
    singletons.push_back({row, alone_in});
    for (Index c = 0; c < std::ssize(categories); ++c) {
      const Index level = categories[c].codes[row];
      members[c][level] ^= row;
      if (--categories[c].counts[level] == 1) waiting.emplace_back(c, level);
    }
  }
  return singletons;
}

bool is_nested(const Category& inner, const Category& outer, Index rows, const MatrixView& host_weights) {
  if (inner.codes == outer.codes) return true;
  std::vector<LevelCode> homes(inner.levels(), -1);
  for (Index i = 0; i < rows; ++i) {
    if (!has_weight(host_weights, i)) continue;
    const LevelCode before = std::exchange(homes[inner.codes[i]], outer.codes[i]);
    if (before >= 0 && before != outer.codes[i]) return false;
  }
  return true;
}

}  // namespace linreg
