// The Gram pass below f64. Rows are staged as f32, a chunk at a time, and cuBLAS multiplies runs of them side by side,
// block column by block column. Its sums are carried into f64 now and then. Bound by arithmetic.
#include "cuda/gram.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// The most rows in one product. Where all additions round the same way, as they do on the tensor cores, its sums err
/// by a quarter of this many roundings of f32. The solver's test of the rank allows for that.
constexpr Index kLongestRun = 2048;
/// The most products that are added to one result in f32.
constexpr Index kMostAdditions = 64;
/// Columns of a chunk start at multiples of this many values, as the tensor cores need.
constexpr Index kAlignment = 32;
/// Blocks on the diagonal are multiplied in full, so narrow ones waste less. Wide ones take fewer launches.
constexpr Index kLeastBlockWidth = 256;
constexpr Index kMostBlocks = 8;

/// Adds `count` squares of this order, whose lower triangles hold partial sums, to the answer unless they are the
/// `first`.
__global__ void carry_kernel(const float* squares, Index count, Index order, Index m, Index leading, bool first,
                             double* answer) {
  const Index at = grid_index();
  if (at >= m * (leading + 1)) return;
  const Index i = at % m;
  const Index j = at / m == leading ? i : at / m;
  double sum = first ? 0 : answer[at];
  for (Index part = 0; part < count && i >= j; ++part) sum += squares[(part * order + j) * order + i];
  answer[at] = sum;
}

}  // namespace

void gram_in_low_precision(Libraries& libraries, const Rows& rows, const GramInputs& inputs, double* answer) {
  Workspace& workspace = libraries.workspace();
  const Index n = rows.count();
  const Index m = rows.columns();
  const Index order = round_up(m, 4);  // cuBLAS is fastest where columns are 16 bytes apart.
  const Index width = std::max(kLeastBlockWidth, round_up(divide_up(order, kMostBlocks), kLeastBlockWidth));
  // However little scratch there is, a chunk may be as large as one result.
  const Index budget = std::max(2 * workspace.scratch_values(), order * std::max(order, kAlignment));
  const Index run = std::min({kLongestRun, round_up(n, kAlignment), budget / order / kAlignment * kAlignment});
  const Index height = run * std::min(divide_up(n, run), budget / order / std::max(run, order));
  auto* const z = workspace.reserve<float>(Use::staged, height * order);
  auto* const squares = workspace.reserve<float>(Use::products, height / run * order * order);
  const auto compute = inputs.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;

  for (Index start = 0; start < n; start += kMostAdditions * height) {
    for (Index first = start; first < std::min(n, start + kMostAdditions * height); first += height) {
      const Index count = std::min(height, n - first);
      const Index runs = divide_up(count, run);
      stage(workspace, rows.slice(first, count), {inputs.scale, inputs.shift, inputs.weight_scale, inputs.checked},
            strided(z, runs * run, order, 1, height, Memory::device), inputs.precision);
      const float one = 1;
      const float kept = first == start ? 0 : 1;
      for (Index left = 0; left < order; left += width) {
        const Index across = std::min(width, order - left);
        const Index down = left < inputs.leading ? order - left : across;  // Of the targets, only the diagonal counts.
        const float* const block = z + left * height;
        check(cublasGemmStridedBatchedEx(libraries.blas(), CUBLAS_OP_T, CUBLAS_OP_N, narrow(down), narrow(across),
                                         narrow(run), &one, block, CUDA_R_32F, narrow(height), run, block, CUDA_R_32F,
                                         narrow(height), run, &kept, squares + left * (order + 1), CUDA_R_32F,
                                         narrow(order), order * order, narrow(runs), compute, CUBLAS_GEMM_DEFAULT));
      }
    }
    workspace.launch(carry_kernel, divide_up(m * (inputs.leading + 1), kThreads), 0, squares,
                     divide_up(std::min(height, n - start), run), order, m, inputs.leading, start == 0, answer);
  }
}

// These rates come from NVIDIA's tables, and from the times of an H100's f64 passes.
GramRates gram_rates_of_card(int index) {
  constexpr int kLeastRatioOfSlowCards = 8;
  constexpr int kFirstWithTf32 = 8;
  int ratio = 0;
  int generation = 0;
  check(cudaDeviceGetAttribute(&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio, index), "querying the GPU");
  check(cudaDeviceGetAttribute(&generation, cudaDevAttrComputeCapabilityMajor, index), "querying the GPU");
  // Such a card has TF32 at no more than twice the rate of f32, which would not repay another pass in f64.
  if (ratio >= kLeastRatioOfSlowCards) return {Precision::f32, ratio / 2.0, 10, 5};
  if (generation >= kFirstWithTf32) return {Precision::tf32, 5.5, 110, 54};
  return {};
}

}  // namespace linreg::cuda
