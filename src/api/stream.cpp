#include "api/stream.hpp"

#include "base/errors.hpp"
#include "data/lease.hpp"
#include "solve/factor_rows.hpp"

namespace linreg {

StreamingQr Stream::all(Backend& host) const {
  if (older.empty()) return recent;
  StreamingQr both = older;
  both.merge(recent, host);
  return both;
}

void Stream::count_updates(Index count, Backend& host) {
  updates += count;
  if (updates < std::max<Index>(1024, 4 * height())) return;
  try {
    StreamingQr fresh = recent.cleared();
    older.merge(recent, host);
    recent = std::move(fresh);
    updates = 0;
  } catch (const std::bad_alloc&) {
    return;
  } catch (const Error&) {
    return;  // The rows are in, and both factors are whole. Solving merges them again, and reports what fails.
  }
}

/// New rows have λ = 1, and so enter all three factors alike. A long chunk is read only once.
void Stream::add_after_decay(Passes& passes, DecayRecord& record) {
  std::optional<StreamingQr> chunk;
  if (!is_short(passes.rows(), height())) add_rows(passes, chunk.emplace(recent.cleared()));
  const auto add_to = [&](StreamingQr& factor) {
    chunk ? factor.merge(*chunk, passes.host()) : add_rows(passes, factor);
  };
  // The work is on copies, since any of the three may fail.
  StreamingQr grown = recent;
  add_to(grown);
  const auto added = static_cast<double>(grown.totals.rows - recent.totals.rows);
  if (added == 0) return;
  DecayRecord next = record;
  next.rebase(1);
  next.sum += added;
  next.sum_of_squares += added;
  add_to(next.squared);
  add_to(next.cubed);
  recent = std::move(grown);
  record = std::move(next);
}

void Stream::add(Passes& passes) {
  const Rows& given = passes.rows();
  const Index before = rows();
  decay_record ? add_after_decay(passes, *decay_record) : add_rows(passes, recent);
  rows_of_weight_zero += given.count() - (rows() - before);
  // Rows of one weight join by reflections, which round each entry of the factor a few times for a whole block.
  constexpr Index kRowsForUpdate = 8;
  const bool is_block = !given.weighted() && given.count() >= kRowsForUpdate * kRowsForUpdate;
  const Index updates_of_short = is_block ? given.count() / kRowsForUpdate : given.count();
  if (rows() > before) count_updates(is_short(given, height()) ? updates_of_short : 1 + height(), passes.host());
}

void Stream::merge(const Stream& other, Backend& host) {
  if (other.rows() > 0) {
    const StreamingQr theirs = other.all(host);
    std::optional<DecayRecord> record;
    if (decay_record || other.decay_record) {
      record = other.decay_record ? *other.decay_record : DecayRecord(theirs);
      if (rows() > 0) record->merge(decay_record ? *decay_record : DecayRecord(all(host)), host);
    }
    recent.merge(theirs, host);
    decay_record = std::move(record);
    count_updates(height(), host);
  }
  rows_of_weight_zero += other.rows_of_weight_zero;
  unrecorded_rows += other.unrecorded_rows;
}

void Stream::decay(double factor) {
  if (factor == 1 || rows() == 0) return;
  if (!decay_record) decay_record.emplace(all(*make_host_backend(1)));
  decay_record->newest *= factor;
  unrecorded_rows *= factor;
  recent.decay(factor);
  older.decay(factor);
  if (rows() == 0) *this = cleared();
}

}  // namespace linreg
