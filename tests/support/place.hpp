// Runs a test on every backend, with the data stored as the test asks.
#pragma once

#include <gtest/gtest.h>

#include "support/device_memory.hpp"
#include "support/problem.hpp"

namespace linreg::test {

enum class Layout { row_major, col_major, padded_rows, padded_columns, scattered, reversed };

struct Storage {
  ElementType type = ElementType::f64;
  Layout layout = Layout::row_major;
};
std::ostream& operator<<(std::ostream& out, const Storage& storage);

/// Both types in both plain layouts.
extern const std::vector<Storage> kStorages;

/// A matrix as a caller might hold it: off any alignment, and with NaN in all gaps.
class Stored {
 public:
  Stored(const Matrix& values, Storage storage, Memory memory);
  [[nodiscard]] const OutputView& view() const { return view_; }
  [[nodiscard]] Matrix read() const;
  /// New values of the same shape, at the same address.
  void write(const Matrix& values) const;
  /// Gaps included.
  [[nodiscard]] std::vector<char> bytes() const;

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
  Index origin_ = 0;
  OutputView view_;
};

struct StoredLabels {
  StoredLabels(const std::vector<Index>& values, Memory memory)
      : on_device(memory == Memory::device ? copy_to_device(values.data(), values.size() * sizeof(Index)) : nullptr),
        labels{on_device ? static_cast<const Index*>(on_device.get()) : values.data(), std::ssize(values), memory} {}

  std::shared_ptr<void> on_device;
  Labels labels;
};

/// Who computes, and where the data lies.
struct Place {
  std::string name;
  DeviceKind kind;
  Memory memory;
  std::int64_t instruction_set = 0;  ///< A Highway target, or 0 for the best.
};
inline void PrintTo(const Place& place, std::ostream* out) { *out << place.name; }  // NOLINT: GoogleTest's name.

/// Every instruction set and every way to involve the device; or only the best CPU and the device on its own data.
std::vector<Place> all_places();
std::vector<Place> main_places();

/// A problem as the library takes it.
struct Call {
  Stored x, y;
  std::optional<Stored> weights;
  Options options;
};

class PlaceTest : public testing::TestWithParam<Place> {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] Call prepare(const Problem& problem, Storage x = {}, std::optional<Storage> rest = {}) const;
  [[nodiscard]] Result solve(const Problem& problem, Storage x = {}, std::optional<Storage> rest = {}) const;
  [[nodiscard]] Gradient slope(const Problem& problem, const Model& model, Storage x = {},
                               std::optional<Storage> rest = {}) const;
  [[nodiscard]] DescentResult walk(const Problem& problem, const DescentOptions& descent, Storage x = {}) const;

  Device device_;
};

#define LINREG_SUITE(Name, places)                                 \
  using Name = PlaceTest; /* NOLINT(bugprone-macro-parentheses) */ \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(places), [](const auto& test) { return test.param.name; })

#define LINREG_NEEDS_FILE(path)       \
  if (!std::filesystem::exists(path)) \
  GTEST_SKIP() << (path) << " is absent: point LINREG_TEST_DATA at the reference data"

/// Whether `call` throws Error with this code and with `text` in its message.
testing::AssertionResult refuses(ErrorCode code, const std::string& text, const std::function<void()>& call);

}  // namespace linreg::test
