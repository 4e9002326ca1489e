// The records of SmallFit on the host, for groups and for windows.
#pragma once

#include <linreg/groups.hpp>
#include <linreg/summary.hpp>

#include "backend/small_fit.hpp"
#include "data/passes.hpp"

namespace linreg {

/// The record of so many rows that have no fit.
inline void clear_record(const SmallFit& fit, Index rows, double* record) {
  std::fill_n(record, fit.record_size(), kUnknown);
  record[fit.rank()] = 0;
  if (fit.statistics) record[fit.reasons()] = 0;
  record[fit.rows()] = static_cast<double>(rows);
  record[fit.status()] = static_cast<double>(GroupStatus::empty);
}

/// The rank, the rows and the status of a fit that was found.
inline void describe_rank(const SmallFit& fit, Index rank, Index rows, double* record) {
  record[fit.rank()] = static_cast<double>(rank);
  record[fit.rows()] = static_cast<double>(rows);
  record[fit.status()] = static_cast<double>(rank < fit.d ? GroupStatus::rank_deficient : GroupStatus::ok);
}

/// The record of the Summary that `solve` returns, or of its failure, if that is the fault of the rows.
template <class Solve>
void fill_record(const SmallFit& fit, Index rows, double* record, Solve solve) {
  clear_record(fit, rows, record);
  if (rows == 0) return;
  try {
    const Summary found = solve();
    std::ranges::copy(found.coefficients, record);
    std::ranges::copy(found.intercepts, record + fit.intercepts());
    describe_rank(fit, found.rank, rows, record);
    if (!fit.statistics) return;
    std::ranges::copy(found.std_errors.coefficients, record + fit.std_errors());
    std::ranges::copy(found.std_errors.intercepts, record + fit.intercept_std_errors());
    std::ranges::copy(found.r_squared, record + fit.r_squared());
    // A record has no F test.
    record[fit.reasons()] = static_cast<double>(found.reasons & ~static_cast<Index>(Reason::no_features));
  } catch (const NoWeight&) {
    return;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_data && error.code() != ErrorCode::overflow) throw;
    record[fit.status()] =
        static_cast<double>(error.code() == ErrorCode::overflow ? GroupStatus::overflow : GroupStatus::bad_data);
  }
}

/// The views of a table with a record in each row.
inline GroupFits fits_in(const SmallFit& fit, const MatrixView& table, std::shared_ptr<void> storage, DeviceKind device,
                         std::vector<Index> labels = {}) {
  const int statistics = fit.statistics ? 1 : 0;
  const auto part = [&](int first, int count) { return count > 0 ? table.slice_cols(first, count) : MatrixView(); };
  return {std::move(labels),
          part(0, fit.d * fit.k),
          part(fit.intercepts(), fit.k),
          part(fit.rank(), 1),
          part(fit.rows(), 1),
          part(fit.status(), 1),
          part(fit.std_errors(), statistics * fit.d * fit.k),
          part(fit.intercept_std_errors(), statistics * fit.k),
          part(fit.r_squared(), statistics * fit.k),
          device,
          std::move(storage),
          part(fit.reasons(), statistics)};
}

}  // namespace linreg
