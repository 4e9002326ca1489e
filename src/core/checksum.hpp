#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace linreg {

/// CRC-32, as in zlib and PNG.
inline std::uint64_t checksum(std::span<const std::byte> bytes) {
  static constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t i = 0; i < table.size(); ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] % 2 * 0xEDB88320);
    }
    return table;
  }();
  std::uint32_t crc = ~0U;
  for (const std::byte byte : bytes) crc = crc >> 8 ^ kTable[(crc ^ static_cast<std::uint32_t>(byte)) % 256];
  return ~crc;
}

}  // namespace linreg
