#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace linreg {

/// Inputs may have any of these types, and mean the same values in f64. Outputs are f32 or f64.
enum class ElementType { f32, f64, f16, bf16, i8, u8 };

/// The size of one element in bytes.
constexpr std::int64_t size_of(ElementType type) {
  if (type == ElementType::f32 || type == ElementType::f64) return type == ElementType::f32 ? 4 : 8;
  return type == ElementType::f16 || type == ElementType::bf16 ? 2 : 1;
}

/// IEEE binary16. A pointer to CUDA's `__half`, or to `_Float16`, may be cast to a pointer to this.
struct Float16 {
  std::uint16_t bits;

  /// It is exact. Masks stand in for branches, so that loops of it are vectorised.
  constexpr operator float() const {  // NOLINT(google-explicit-constructor): it widens as built-in types do.
    constexpr std::uint32_t kRebias = (127 - 15) << 23;
    const std::int32_t magnitude = bits & 0x7FFF;
    const std::uint32_t if_subnormal = magnitude < 0x400 ? ~0U : 0;
    const std::uint32_t if_not_finite = magnitude >= 0x7C00 ? ~0U : 0;
    const std::uint32_t normal = (static_cast<std::uint32_t>(magnitude) << 13) + kRebias + (kRebias & if_not_finite);
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>((bits & 0x8000U) << 16 | (subnormal & if_subnormal) | (normal & ~if_subnormal));
  }
};

/// The upper half of an f32, as in CUDA's `__nv_bfloat16`.
struct BFloat16 {
  std::uint16_t bits;

  // NOLINTNEXTLINE(google-explicit-constructor): as above.
  constexpr operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }
};

template <class T, class... Types>
concept OneOf = (std::is_same_v<std::remove_const_t<T>, Types> || ...);

template <class T>
concept Element = OneOf<T, float, double, Float16, BFloat16, std::int8_t, std::uint8_t>;

template <Element T>
inline constexpr ElementType element_type = OneOf<T, float>         ? ElementType::f32
                                            : OneOf<T, double>      ? ElementType::f64
                                            : OneOf<T, Float16>     ? ElementType::f16
                                            : OneOf<T, BFloat16>    ? ElementType::bf16
                                            : OneOf<T, std::int8_t> ? ElementType::i8
                                                                    : ElementType::u8;

}  // namespace linreg
