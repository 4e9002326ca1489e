// Values as bytes, for messages between ranks and for checkpoints. Every number is a little-endian word of 8 bytes,
// and a list has its length in front. A struct offers `tie()`, has a `describe` in fields.hpp, or has its own `save`
// and `load`.
#pragma once

#include <bit>
#include <cstddef>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "base/double_double.hpp"
#include "base/errors.hpp"
#include "base/fields.hpp"

namespace linreg {

using Bytes = std::vector<std::byte>;

/// Calls `visit` on each member of a struct.
template <class T, class F>
void for_each_member(T& value, F visit) {
  if constexpr (std::is_same_v<T, DoubleDouble>) {
    visit(value.high);
    visit(value.low);
  } else if constexpr (requires { value.tie(); }) {
    std::apply([&](auto&... member) { (visit(member), ...); }, value.tie());
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply([&](auto&... member) { (visit(member), ...); }, value);
  } else {
    describe(value, [&](const char* /*name*/, auto& member) { visit(member); });
  }
}

template <class T>
void write(Bytes& to, const T& value) {
  if constexpr (std::is_same_v<T, Bytes>) {
    write(to, value.size());
    to.insert(to.end(), value.begin(), value.end());
  } else if constexpr (std::is_same_v<T, double>) {
    write(to, std::bit_cast<std::uint64_t>(value));
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    to.resize(to.size() + 8);
    std::byte* const word = &to[to.size() - 8];
    for (int i = 0; i < 8; ++i) word[i] = static_cast<std::byte>(static_cast<std::uint64_t>(value) >> 8 * i);
  } else if constexpr (requires { value.save(to); }) {
    value.save(to);
  } else if constexpr (requires { value.has_value(); }) {
    write(to, value.has_value());
    if (value) write(to, *value);
  } else if constexpr (requires { value.begin(); }) {
    write(to, value.size());
    for (const auto& item : value) write(to, item);
  } else {
    for_each_member(const_cast<T&>(value), [&](const auto& member) { write(to, member); });
  }
}

template <class... T>
Bytes to_bytes(const T&... values) {
  Bytes bytes;
  (write(bytes, values), ...);
  return bytes;
}

/// Takes values from the front of some bytes. It never allocates much more than there are.
class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  [[nodiscard]] std::span<const std::byte> rest() const { return rest_; }

  template <class T>
  T take() {
    T value{};
    read(value);
    return value;
  }

 private:
  void need(std::uint64_t words) const {
    if (rest_.size() / 8 < words) fail(ErrorCode::invalid_data, "the saved data ends too soon");
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_same_v<T, Bytes>) {
      const auto size = take<std::uint64_t>();  // Always of whole words.
      need(size / 8);
      value.assign(rest_.begin(), rest_.begin() + static_cast<Index>(size / 8 * 8));
      rest_ = rest_.subspan(value.size());
    } else if constexpr (std::is_same_v<T, double>) {
      value = std::bit_cast<double>(take<std::uint64_t>());
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      need(1);
      std::uint64_t word = 0;
      for (int i = 0; i < 8; ++i) word |= static_cast<std::uint64_t>(rest_[i]) << 8 * i;
      rest_ = rest_.subspan(8);
      value = static_cast<T>(word);
    } else if constexpr (requires { T::load(*this); }) {
      value = T::load(*this);
    } else if constexpr (requires { value.has_value(); }) {
      if (take<bool>()) value = take<typename T::value_type>();
    } else if constexpr (requires { value.begin(); }) {
      const auto size = take<std::uint64_t>();
      need(size);
      value.resize(size);
      for (auto& item : value) read(item);
    } else {
      for_each_member(value, [&](auto& member) { read(member); });
    }
  }

  std::span<const std::byte> rest_;
};

}  // namespace linreg
