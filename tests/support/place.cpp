#include "support/place.hpp"

#include <hwy/targets.h>

#include <cstring>

#include "base/views.hpp"

namespace linreg::test {
namespace {

std::pair<Index, Index> strides(Layout layout, Index rows, Index cols) {
  switch (layout) {
    case Layout::row_major:
      return {cols, 1};
    case Layout::col_major:
      return {1, rows};
    case Layout::padded_rows:
      return {cols + 3, 1};
    case Layout::padded_columns:
      return {1, rows + 5};
    case Layout::scattered:
      return {2 * cols + 1, 2};
    default:
      return {-cols, -1};
  }
}

std::string device_name() { return kEmulated ? "emulated" : "gpu"; }

}  // namespace

const std::vector<Storage> kStorages{{ElementType::f64, Layout::row_major},
                                     {ElementType::f64, Layout::col_major},
                                     {ElementType::f32, Layout::row_major},
                                     {ElementType::f32, Layout::col_major}};

std::ostream& operator<<(std::ostream& out, const Storage& storage) {
  return out << "f" << 8 * size_of(storage.type) << " in layout " << static_cast<int>(storage.layout);
}

Stored::Stored(const Matrix& values, Storage storage, Memory memory)
    : view_(nullptr, storage.type, memory, values.rows(), values.cols(), 0, 0) {
  std::tie(view_.row_stride, view_.col_stride) = strides(storage.layout, values.rows(), values.cols());
  const Index span = std::abs((values.rows() - 1) * view_.row_stride + (values.cols() - 1) * view_.col_stride);
  origin_ = 1 + (storage.layout == Layout::reversed ? span : 0);
  with_float_type(storage.type, [&](auto type) {
    using T = decltype(type);
    const auto held = std::make_shared<std::vector<T>>(span + 2, NAN);
    for (Index j = 0; j < values.cols(); ++j) {
      for (Index i = 0; i < values.rows(); ++i) {
        (*held)[origin_ + i * view_.row_stride + j * view_.col_stride] = static_cast<T>(values(i, j));
      }
    }
    size_ = held->size() * sizeof(T);
    memory_ = memory == Memory::host ? std::shared_ptr<void>(held, held->data()) : copy_to_device(held->data(), size_);
    view_.data = static_cast<T*>(memory_.get()) + origin_;
  });
}

std::vector<char> Stored::bytes() const {
  std::vector<char> copy(size_);
  if (view_.memory == Memory::host) std::memcpy(copy.data(), memory_.get(), size_);
  if (view_.memory == Memory::device) copy_from_device(copy.data(), memory_.get(), size_);
  return copy;
}

Matrix Stored::read() const {
  const std::vector<char> copy = bytes();
  MatrixView on_host = view_;
  on_host.data = copy.data() + origin_ * size_of(view_.type);
  return Matrix::NullaryExpr(view_.rows, view_.cols, [&](Index i, Index j) { return element(on_host, i, j); });
}

void Stored::write(const Matrix& values) const {
  std::vector<char> copy = bytes();
  MatrixView on_host = view_;
  on_host.data = copy.data() + origin_ * size_of(view_.type);
  for (Index j = 0; j < view_.cols; ++j) {
    for (Index i = 0; i < view_.rows; ++i) store(on_host, i, j, values(i, j));
  }
  if (view_.memory == Memory::host) std::memcpy(memory_.get(), copy.data(), size_);
  if (view_.memory == Memory::device) overwrite_on_device(memory_.get(), copy.data(), size_);
}

std::vector<Place> main_places() {
  std::vector<Place> places{{device_name(), DeviceKind::cuda, Memory::device}};
  if (!kEmulated) places.push_back({"cpu", DeviceKind::cpu, Memory::host});
  return places;
}

std::vector<Place> all_places() {
  std::vector<Place> places{{device_name(), DeviceKind::cuda, Memory::device},
                            {device_name() + "_on_host_data", DeviceKind::cuda, Memory::host},
                            {"cpu_on_" + device_name() + "_data", DeviceKind::cpu, Memory::device}};
  for (const auto target : kEmulated ? std::vector<std::int64_t>() : hwy::SupportedAndGeneratedTargets()) {
    places.push_back({std::string("cpu_") + hwy::TargetName(target), DeviceKind::cpu, Memory::host, target});
  }
  return places;
}

void PlaceTest::SetUp() {
  const Place& place = GetParam();
  if (place.kind == DeviceKind::cuda || place.memory == Memory::device) {
    try {
      device_ = Device::cuda();
    } catch (const Error& error) {
      const char* const required = std::getenv("LINREG_REQUIRE_GPU");
      if (kEmulated || (required != nullptr && std::string(required) == "1")) FAIL() << error.what();
      GTEST_SKIP() << error.what();
    }
  }
  if (place.kind == DeviceKind::cpu) device_ = Device::cpu(3);
  hwy::SetSupportedTargetsForTest(place.instruction_set);
}

void PlaceTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

Call PlaceTest::prepare(const Problem& problem, Storage x, std::optional<Storage> rest) const {
  const Memory memory = GetParam().memory;
  Call call{{problem.x, x, memory},
            {problem.y, rest.value_or(x), memory},
            {},
            {.ridge = problem.ridge, .intercept = problem.intercept, .device = device_}};
  if (problem.weights.size() > 0)
    call.options.weights = call.weights.emplace(problem.weights, rest.value_or(x), memory).view();
  return call;
}

Result PlaceTest::solve(const Problem& problem, Storage x, std::optional<Storage> rest) const {
  const Call call = prepare(problem, x, rest);
  return fit(call.x.view(), call.y.view(), call.options);
}

Gradient PlaceTest::slope(const Problem& problem, const Model& model, Storage x, std::optional<Storage> rest) const {
  const Call call = prepare(problem, x, rest);
  return gradient(call.x.view(), call.y.view(), model, call.options);
}

DescentResult PlaceTest::walk(const Problem& problem, const DescentOptions& descent, Storage x) const {
  const Call call = prepare(problem, x);
  return descend(call.x.view(), call.y.view(), call.options, descent);
}

testing::AssertionResult refuses(ErrorCode code, const std::string& text, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(text) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "error " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "no error";
}

}  // namespace linreg::test
