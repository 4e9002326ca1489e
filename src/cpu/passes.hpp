// The work behind the host's Backend, whose comments hold here. Each pass over rows is compiled for several instruction
// sets, and chooses one when it is called.
#pragma once

#include "backend/backend.hpp"

namespace linreg::cpu {

/// Room for so many doubles, with unspecified values.
std::shared_ptr<double[]> allocate(Index count);
void run(const UnifiedKernel& any, int threads);

void gram(const Rows& rows, const GramRequest& request, double* answer, int threads);
std::vector<double> cross_products(const Rows& rows, const CrossRequest& request, int threads);
std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients, int threads);
void take_steps(const Rows& rows, const Batches& batches, std::span<double> coefficients, int threads);
bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out, int threads);
std::vector<DoubleDouble> exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                         int threads);
std::vector<WorstRow> worst_rows(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                 std::span<const double> allowances, int threads);

bool write_rows(const Rows& rows, const Projection& projection, const RowOutput& output, const OutputView& out,
                int threads);
std::vector<double> robust_meat(const Rows& rows, const Projection& projection, int leverage_power, int threads);
/// Adds to `sums`.
void run_scores(const Rows& rows, const Projection& projection, std::span<const Index> cuts, const MatrixRef& sums,
                int threads);
LeftOutErrors leave_one_out(const Rows& rows, const Projection& projection, int threads);
PathErrors score_path(const Rows& rows, const RidgePath& path, int threads);

std::vector<Index> fit_groups(const Rows& rows, std::span<const Index> cuts, const SmallFit& fit,
                              const OutputView& records, int threads);
Scan scan(const Rows& rows, int threads);

void sample(const MatrixView& view, std::span<const Index> chosen, const MatrixRef& to, int threads);
RowsCopy gather(const Rows& rows, std::span<const Index> chosen, int threads);
Runs find_runs(std::span<const Index> labels);

/// The instruction set that the passes choose.
const char* instruction_set();

}  // namespace linreg::cpu
