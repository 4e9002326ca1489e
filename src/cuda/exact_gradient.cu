// The compensated gradient, in any layout. A block takes kThreads rows at a time: first each thread finds one row's
// residual, then each group of kLanes lanes multiplies one column by all the residuals. The second read of those rows
// comes from cache while they fit. About 45 f64 operations for each term, so bound by arithmetic.
#include <bit>

#include "cuda/intrinsics.cuh"
#include "cuda/kernels.hpp"

namespace linreg::cuda {
namespace {

/// A warp then reads 8 rows of 4 columns, which wastes nothing of a 32-byte sector in either layout.
constexpr int kLanes = 8;

/// Where the terms of Combinations lie, and which column of Z each has.
struct ListedTerms {
  const Index* starts;
  const Index* columns;

  [[nodiscard]] __device__ Index start(Index c) const { return starts[c]; }
  [[nodiscard]] __device__ Index column(Index /*c*/, Index term) const { return columns[term]; }
  [[nodiscard]] __device__ static bool is_wanted(Index /*c*/) { return true; }
};

/// Likewise those of ResidentResiduals.
struct ResidentTerms {
  MatrixRef columns, wanted;
  Index first_target;

  [[nodiscard]] __device__ Index start(Index c) const { return c * (columns.rows + 2); }
  [[nodiscard]] __device__ Index column(Index c, Index term) const {
    const Index place = term - start(c);
    return place == 0 ? 0 : place == 1 ? first_target + c : 1 + static_cast<Index>(columns[place - 2]);
  }
  [[nodiscard]] __device__ bool is_wanted(Index c) const { return wanted[c] != 0; }
};

/// The blocks split the rows `shares` ways, and the combinations among what is left. Each share has two partial
/// results: the high parts and the low ones.
template <class Terms>
__global__ void exact_gradient_kernel(Rows rows, const double* scales, double weight_scale, Terms layout,
                                      Index combinations, const DoubleDouble* coefficients, Index shares,
                                      double* partials) {
  bool has_work = false;
  for (Index c = block_index() / shares; c < combinations; c += block_count() / shares)
    has_work = has_work || layout.is_wanted(c);
  if (!has_work) return;

  DoubleDouble* const residuals = reinterpret_cast<DoubleDouble*>(shared_memory());
  double* const weights = shared_memory() + Index{2} * kThreads;
  const Index share = block_index() % shares;
  const Index terms = layout.start(combinations);
  double* const high = partials + 2 * share * terms;
  double* const low = high + terms;
  const auto z = [&](Index row, Index j) { return j == 0 ? 1.0 : cell(rows, row, j) * scales[j]; };

  for (Index top = share * kThreads; top < rows.count(); top += shares * kThreads) {
    const Index row = top + thread_index();
    const double weight = row < rows.count() ? cell(rows, row, 0) * weight_scale : 0;
    weights[thread_index()] = weight;
    for (Index c = block_index() / shares; c < combinations; c += block_count() / shares) {
      if (!layout.is_wanted(c)) continue;
      const Index end = layout.start(c + 1);
      DoubleDouble r;
      if (weight > 0) {
        for (Index term = layout.start(c); term < end; ++term) r += coefficients[term] * z(row, layout.column(c, term));
      }
      residuals[thread_index()] = r * weight;
      __syncthreads();
      for (Index first = layout.start(c) + warp_index() * 32 / kLanes; first < end; first += kThreads / kLanes) {
        const Index term = first + lane_index() / kLanes;
        DoubleDouble sum;
        for (int i = thread_index() % kLanes; term < end && i < kThreads; i += kLanes) {
          if (weights[i] > 0) sum += residuals[i] * z(top + i, layout.column(c, term));
        }
        sum = sum_lanes(sum, 1, kLanes);
        if (term >= end || thread_index() % kLanes != 0) continue;
        sum += DoubleDouble{high[term], low[term]};
        high[term] = sum.high;
        low[term] = sum.low;
      }
      __syncthreads();
    }
  }
}

template <class Terms>
const double* launch_exact_gradient(Workspace& workspace, const Rows& rows, const double* scales, double weight_scale,
                                    Terms layout, Index combinations, const DoubleDouble* coefficients, Index terms) {
  constexpr int kShared = sizeof(double) * 3 * kThreads;
  const auto kernel = exact_gradient_kernel<Terms>;
  const Index panels = divide_up(rows.count(), kThreads);
  const Index blocks = workspace.resident_blocks(kernel, panels * combinations, kShared);
  const Index shares = std::clamp(workspace.scratch_values() / (2 * terms), Index{1}, std::min(blocks, panels));
  auto* const partials = workspace.zeros<double>(Use::partials, 2 * shares * terms);
  workspace.launch(kernel, shares * std::min(blocks / shares, combinations), kShared, rows, scales, weight_scale,
                   layout, combinations, coefficients, shares, partials);
  return add_partials(workspace, {partials, 2 * shares, terms});
}

/// A maximum of words finds the worst row in any order of threads. A word has the top bits of the excess, which order
/// as the numbers do, above the number of the row.
constexpr Bits kRowBits = (Bits{1} << 40) - 1;

/// A thread for each row. `worst` has a word for each combination.
__global__ void worst_rows_kernel(Rows rows, const double* scales, const Index* starts, Index combinations,
                                  const Index* columns, const DoubleDouble* coefficients, const double* allowances,
                                  Bits* worst) {
  const Index panels = divide_up(rows.count(), kThreads);
  for (Index job = block_index(); job < panels * combinations; job += block_count()) {
    const Index c = job % combinations;
    const Index row = job / combinations * kThreads + thread_index();
    if (row >= rows.count() || !(cell(rows, row, 0) > 0)) continue;
    DoubleDouble r;
    double allowed = 0;
    for (Index term = starts[c]; term < starts[c + 1]; ++term) {
      const double z = columns[term] == 0 ? 1.0 : cell(rows, row, columns[term]) * scales[columns[term]];
      r += coefficients[term] * z;
      allowed += allowances[term] * fabs(z);
    }
    const double excess = fabs(rounded(r)) / allowed;
    if (!(excess > 1)) continue;
    const Bits word = (static_cast<Bits>(__double_as_longlong(excess)) & ~kRowBits) | static_cast<Bits>(row);
    if (word > worst[c]) atomicMax(worst + c, word);
  }
}

}  // namespace

const double* exact_gradient(Workspace& workspace, const Rows& rows, const Frame& frame,
                             const Combinations& residuals) {
  const ListedTerms layout{workspace.upload<Index>(Use::starts, residuals.starts),
                           workspace.upload<Index>(Use::terms, residuals.columns)};
  return launch_exact_gradient(workspace, rows, workspace.upload(frame), frame.weight_scale, layout, residuals.count(),
                               workspace.upload<DoubleDouble>(Use::coefficients, residuals.coefficients),
                               std::ssize(residuals.columns));
}

const double* exact_gradient(Workspace& workspace, const Rows& rows, const ResidentResiduals& residuals) {
  return launch_exact_gradient(workspace, rows, residuals.scales.data, residuals.weight_scale,
                               ResidentTerms{residuals.columns, residuals.wanted, rows.predictors()}, rows.y.cols,
                               reinterpret_cast<const DoubleDouble*>(residuals.terms.data), residuals.terms.size() / 2);
}

std::vector<WorstRow> worst_rows(Workspace& workspace, const Rows& rows, const Frame& frame,
                                 const Combinations& residuals, std::span<const double> allowances) {
  const Index count = residuals.count();
  Bits* const words = workspace.zeros<Bits>(Use::flags, count);
  workspace.launch(worst_rows_kernel,
                   workspace.resident_blocks(worst_rows_kernel, divide_up(rows.count(), kThreads) * count), 0, rows,
                   workspace.upload(frame), workspace.upload<Index>(Use::starts, residuals.starts), count,
                   workspace.upload<Index>(Use::terms, residuals.columns),
                   workspace.upload<DoubleDouble>(Use::coefficients, residuals.coefficients),
                   workspace.upload(Use::totals, allowances), words);
  std::vector<WorstRow> worst;
  for (const Bits word : workspace.download(words, count)) {
    // With all of its lost bits set, an excess is still above 1. An infinite one becomes the largest finite.
    const double excess = word == 0 ? 0 : std::fmin(std::bit_cast<double>(word | kRowBits), DBL_MAX);
    worst.push_back({excess, static_cast<Index>(word & kRowBits)});
  }
  return worst;
}

}  // namespace linreg::cuda
