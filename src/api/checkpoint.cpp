// Every member is named here, and none goes through its struct's `tie`, so that no change to a struct changes a format.
#include "api/checkpoint.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/checksum.hpp"

namespace linreg {
namespace {

constexpr std::string_view kMagic = "linregAC";
constexpr Index kNewestVersion = 3;
constexpr std::size_t kHeaderBytes = 24;  // The magic, the version and the length.

template <class... T>
void put(Bytes& to, const T&... values) {
  (write(to, values), ...);
}

template <class... T>
void get(Reader& from, T&... values) {
  ((values = from.take<T>()), ...);
}

// Version 1.

StreamingQr read_factor_v1(Reader& from) {
  StreamingQr factor;
  bool was_f32 = false;
  get(from, factor.totals.rows, factor.totals.log_weights, factor.weight, was_f32, factor.mean, factor.triangle);
  // Only the type of X was recorded, so the values are taken to fill it.
  const double bits = was_f32 ? FLT_MANT_DIG : DBL_MANT_DIG;
  factor.digits.assign(factor.columns(), factor.empty() ? ColumnDigits{} : ColumnDigits{bits, DBL_MAX, 0, 0, 1});
  return factor;
}

AccumulatorState read_v1(Reader& from) {
  AccumulatorState state;
  Stream& own = state.own;
  get(from, state.features, own.updates);
  own.recent = read_factor_v1(from);
  own.older = read_factor_v1(from);
  // Decay went into the weights and left no other trace. Only weights that are all 1 rule it out.
  for (const StreamingQr* factor : {&own.recent, &own.older}) {
    const auto rows = static_cast<double>(factor->totals.rows);
    if (factor->totals.log_weights != 0 || rounded(factor->weight) != rows) own.unrecorded_rows += rows;
  }
  return state;
}

// Version 2. Version 3 has the same layout, but its factors are trapezoids.

void write_factor_v2(Bytes& to, const StreamingQr& factor) {
  put(to, factor.totals.rows, factor.totals.log_weights, factor.weight, factor.mean, factor.triangle);
  for (const ColumnDigits& own : factor.digits)
    put(to, own.bits, own.largest_whole, own.exponents, own.count, own.long_count);
}

StreamingQr read_factor_v2(Reader& from) {
  StreamingQr factor;
  get(from, factor.totals.rows, factor.totals.log_weights, factor.weight, factor.mean, factor.triangle);
  factor.digits.resize(factor.columns());
  for (ColumnDigits& own : factor.digits)
    get(from, own.bits, own.largest_whole, own.exponents, own.count, own.long_count);
  return factor;
}

void write_stream_v2(Bytes& to, const Stream& stream) {
  put(to, stream.updates, stream.rows_of_weight_zero, stream.unrecorded_rows);
  write_factor_v2(to, stream.recent);
  write_factor_v2(to, stream.older);
  put(to, stream.decay_record.has_value());
  if (const auto& record = stream.decay_record) {
    put(to, record->newest, record->sum, record->sum_of_squares);
    write_factor_v2(to, record->squared);
    write_factor_v2(to, record->cubed);
  }
}

Stream read_stream_v2(Reader& from) {
  Stream stream;
  get(from, stream.updates, stream.rows_of_weight_zero, stream.unrecorded_rows);
  stream.recent = read_factor_v2(from);
  stream.older = read_factor_v2(from);
  if (from.take<bool>()) {
    DecayRecord& record = stream.decay_record.emplace();
    get(from, record.newest, record.sum, record.sum_of_squares);
    record.squared = read_factor_v2(from);
    record.cubed = read_factor_v2(from);
  }
  return stream;
}

Bytes write_v2(const AccumulatorState& state) {
  Bytes to = to_bytes(state.features);
  write_stream_v2(to, state.own);
  put(to, state.shared.has_value());
  if (const auto& shared = state.shared) {
    put(to, shared->stamp, shared->origins);
    write_stream_v2(to, shared->rows);
  }
  return to;
}

AccumulatorState read_v2(Reader& from) {
  AccumulatorState state;
  get(from, state.features);
  state.own = read_stream_v2(from);
  if (from.take<bool>()) {
    SharedRows& shared = state.shared.emplace();
    get(from, shared.stamp, shared.origins);
    shared.rows = read_stream_v2(from);
  }
  return state;
}

// What any version must hold.

bool is_count(Index value) { return value >= 0 && value < Index{1} << 60; }
bool is_amount(double value) { return value >= 0 && std::isfinite(value); }

bool has_sound_digits(const ColumnDigits& own) {
  return is_amount(own.bits) && is_amount(own.largest_whole) && std::isfinite(own.exponents) && is_amount(own.count) &&
         is_amount(own.long_count);
}

bool is_sound(const StreamingQr& factor, Index columns, Index height) {
  const auto is_finite = [](DoubleDouble value) {
    return std::isfinite(value.high) && std::abs(value.low) <= std::abs(value.high);
  };
  return factor.columns() == columns && std::ssize(factor.triangle) == height * columns &&
         is_count(factor.totals.rows) && std::isfinite(factor.totals.log_weights) && is_finite(factor.weight) &&
         (factor.empty() ? factor.weight.high == 0 && factor.r().isZero(0) : rounded(factor.weight) > 0) &&
         std::ranges::all_of(factor.mean, is_finite) && std::ranges::all_of(factor.digits, has_sound_digits) &&
         factor.r().allFinite() && factor.r().isUpperTriangular(0);
}

bool is_sound(const DecayRecord& record, Index columns, Index height) {
  return record.newest >= 0 && record.newest <= 1 && is_amount(record.sum) && is_amount(record.sum_of_squares) &&
         is_sound(record.squared, columns, height) && is_sound(record.cubed, columns, height);
}

bool is_sound(const Stream& stream, Index columns, Index height) {
  return is_count(stream.updates) && is_count(stream.rows_of_weight_zero) && is_amount(stream.unrecorded_rows) &&
         is_sound(stream.recent, columns, height) && is_sound(stream.older, columns, height) &&
         (!stream.decay_record || is_sound(*stream.decay_record, columns, height));
}

bool is_sound(const AccumulatorState& state, Index version) {
  const Index columns = state.own.columns();
  if (state.features < 0 || state.features >= columns) return false;
  const Index height = version == 3 ? state.features + 1 : columns;
  return is_sound(state.own, columns, height) && (!state.shared || (is_sound(state.shared->rows, columns, height) &&
                                                                    std::ranges::is_sorted(state.shared->origins)));
}

void set_height(Stream& stream, Index height) {
  std::vector<StreamingQr*> factors{&stream.recent, &stream.older};
  if (auto& record = stream.decay_record) factors.insert(factors.end(), {&record->squared, &record->cubed});
  for (StreamingQr* factor : factors) *factor = std::move(*factor).with_height(height);
}

}  // namespace

Bytes to_checkpoint(const AccumulatorState& state) {
  const Bytes body = write_v2(state);
  Bytes bytes = to_bytes(0, Index{state.own.recent.is_trapezoid() ? 3 : 2}, body.size());
  std::memcpy(bytes.data(), kMagic.data(), kMagic.size());
  bytes.insert(bytes.end(), body.begin(), body.end());
  write(bytes, checksum(bytes));
  return bytes;
}

AccumulatorState from_checkpoint(std::span<const std::byte> checkpoint) {
  const std::size_t size = checkpoint.size();
  const std::string_view start(reinterpret_cast<const char*>(checkpoint.data()), std::min(size, kMagic.size()));
  if (!kMagic.starts_with(start)) fail(ErrorCode::invalid_data, "this is not a checkpoint of a linreg accumulator");
  if (size < kHeaderBytes + 8)
    fail(ErrorCode::invalid_data, "the checkpoint is cut short: it has only ", size, " bytes");
  Reader reader(checkpoint.first(size - 8).subspan(kMagic.size()));
  const auto version = reader.take<Index>();
  if (version < 1 || version > kNewestVersion) {
    fail(ErrorCode::invalid_data, "the checkpoint is damaged or too new: its format is ", version,
         ", and this linreg reads 1 to ", kNewestVersion);
  }
  if (const auto length = reader.take<std::uint64_t>(); length != reader.rest().size()) {
    fail(ErrorCode::invalid_data,
         length > reader.rest().size() ? "the checkpoint is cut short" : "the checkpoint is too long", ": it has ",
         size, " bytes, not ", length + kHeaderBytes + 8);
  }
  if (Reader(checkpoint.last(8)).take<std::uint64_t>() != checksum(checkpoint.first(size - 8))) {
    fail(ErrorCode::invalid_data, "the checkpoint is damaged: its checksum is wrong");
  }
  AccumulatorState state = version == 1 ? read_v1(reader) : read_v2(reader);
  if (!is_sound(state, version) || !reader.rest().empty())
    fail(ErrorCode::invalid_data, "the checkpoint is damaged: its contents make no sense");
  const Index height = stream_height(state.features, state.targets());
  set_height(state.own, height);
  if (state.shared) set_height(state.shared->rows, height);
  return state;
}

}  // namespace linreg
