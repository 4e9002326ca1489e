#include "data/decay_record.hpp"

namespace linreg {

DecayRecord::DecayRecord(const StreamingQr& rows)
    : sum(static_cast<double>(rows.totals.rows)), sum_of_squares(sum), squared(rows), cubed(rows) {}

void DecayRecord::rebase(double reference) {
  if (reference == newest) return;
  const double factor = std::exchange(newest, reference) / reference;
  sum *= factor;
  sum_of_squares *= factor * factor;
  squared.decay(factor * factor);
  cubed.decay(factor * factor * factor);
}

void DecayRecord::merge(DecayRecord other, Backend& host) {
  rebase(std::max(newest, other.newest));
  other.rebase(newest);
  sum += other.sum;
  sum_of_squares += other.sum_of_squares;
  squared.merge(other.squared, host);
  cubed.merge(other.cubed, host);
}

}  // namespace linreg
