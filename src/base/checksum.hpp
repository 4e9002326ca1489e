#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace linreg {

/// CRC-32, as in zlib and PNG, by "slicing": one table for each byte of a block, so that their look-ups do not wait for
/// each other. A Fortran accumulator saves a checkpoint for most long chunks, and a bytewise CRC was most of that cost.
inline std::uint64_t checksum(std::span<const std::byte> bytes) {
  constexpr std::size_t kBlock = 16;
  // Entry b of table t is the remainder of the byte b followed by t zero bytes.
  static constexpr auto kTables = [] {
    constexpr std::uint32_t kReflectedPolynomial = 0xEDB88320;
    std::array<std::array<std::uint32_t, 256>, kBlock> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t remainder = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ ((remainder & 1) * kReflectedPolynomial);
        table[byte] = remainder;
      }
    }
    return tables;
  }();
  std::uint32_t crc = ~std::uint32_t{0};
  for (; bytes.size() >= kBlock; bytes = bytes.subspan(kBlock)) {
    std::uint32_t next = 0;
    for (std::size_t i = 0; i < kBlock; ++i) {
      const std::uint32_t carried = i < sizeof crc ? (crc >> (8 * i)) & 0xFF : 0;
      next ^= kTables[kBlock - 1 - i][std::to_integer<std::uint32_t>(bytes[i]) ^ carried];
    }
    crc = next;
  }
  for (const std::byte byte : bytes) crc = (crc >> 8) ^ kTables[0][(crc ^ std::to_integer<std::uint32_t>(byte)) & 0xFF];
  return ~crc;
}

}  // namespace linreg
