// The passes of Backend. Each is compiled for several instruction sets and chooses one when it is called.
#pragma once

#include "backend/backend.hpp"

namespace linreg::cpu {

std::vector<double> gram(const Rows& rows, const GramRequest& request, int threads);
std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients, int threads);
void take_steps(const Rows& rows, const Batches& batches, std::span<double> coefficients, int threads);
bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out, int threads);
std::vector<DoubleDouble> exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                         int threads);
Projected project(const Rows& rows, const Projection& projection, const MatrixView& out, std::span<const Index> cuts,
                  int threads);
std::vector<Index> fit_groups(const Rows& rows, std::span<const Index> cuts, const SmallFit& fit,
                              const OutputView& records, int threads);
Scan scan(const Rows& rows, int threads);

/// The instruction set that the passes choose.
const char* instruction_set();

}  // namespace linreg::cpu
