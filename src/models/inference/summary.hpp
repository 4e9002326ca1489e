#pragma once

#include <linreg/summary.hpp>

#include "data/decay_record.hpp"
#include "data/row_passes.hpp"

namespace linreg {

class AbsorbedRows;

void check_confidence(double confidence);

/// How many standard errors an interval extends to each side.
double critical_value(const Summary& summary, double confidence);

/// What is known of the rows beyond their sums.
struct Evidence {
  RowPasses* rows = nullptr;           ///< The same passes again, if the rows still exist.
  const DecayRecord* decay = nullptr;  ///< If they have decayed.
  double unrecorded_rows = 0;          ///< As in Stream.
  Index given_rows = 0;                ///< Those of weight zero included.
  AbsorbedRows* absorbed = nullptr;    ///< If the rows are what some categories leave.
};

Summary summarize(Passes& passes, const Evidence& evidence, const Options& options, const SummaryOptions& wanted);

/// The members that have a value for each coefficient and intercept.
inline std::array<Model*, 5> estimate_models(Summary& summary) {
  return {&summary.std_errors, &summary.t_values, &summary.p_values, &summary.lower, &summary.upper};
}

}  // namespace linreg
