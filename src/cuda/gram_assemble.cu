// The small kernels before and after the sums of a Gram pass.
#include "cuda/gram_kernels.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// One thread for each run of rows and each ordered pair of blocks.
__global__ void list_products_kernel(MatrixView x, ColumnBlocks blocks, BlockProducts products, Index run, Index calls,
                                     double** operands) {
  const Index j = grid_index() % blocks.count;
  const Index i = grid_index() / blocks.count % blocks.count;
  const Index which_run = grid_index() / blocks.count / blocks.count;
  const Index call = which_run / products.splits;
  if (call >= calls || j <= i || blocks.pair(i, j) >= products.pairs) return;
  const Index batch = products.splits * products.pairs;
  const Index member = which_run % products.splits * products.pairs + blocks.pair(i, j);
  double* const top = static_cast<double*>(const_cast<void*>(x.data)) + which_run * run * x.row_stride;
  double** const to = operands + 3 * call * batch + member;
  to[0] = top + j * blocks.width * x.col_stride;
  to[batch] = top + i * blocks.width * x.col_stride;
  to[2 * batch] = products.data + member * blocks.width * blocks.width;
}

/// A column of Z in the order [block Y 1]. Y and the ones stand beside every block, and have the block -1.
struct BlockColumn {
  Index block;
  int column;
};

__device__ BlockColumn locate(Index j, ColumnBlocks blocks, const GramAnswer& answer) {
  if (j == 0 || j > answer.d) return {-1, static_cast<int>(blocks.width + (j == 0 ? answer.k : j - 1 - answer.d))};
  return {(j - 1) / blocks.width, static_cast<int>((j - 1) % blocks.width)};
}

/// The partial sums of entry (i, j), for i <= j.
__device__ Partials partials_of(Index i, Index j, ColumnBlocks blocks, const Triangles& triangles,
                                const BlockProducts& products, const GramAnswer& answer) {
  const BlockColumn a = locate(i, blocks, answer);
  const BlockColumn b = locate(j, blocks, answer);
  if (a.block >= 0 && b.block > a.block) {
    const Index place = (blocks.pair(a.block, b.block) * blocks.width + a.column) * blocks.width + b.column;
    return {products.data + place, products.splits, products.pairs * blocks.width * blocks.width};
  }
  const Index block = a.block >= 0 ? a.block : b.block >= 0 ? b.block : 0;
  const int low = lesser(a.column, b.column);
  const int place = Triangles::place(triangles.octets, low, a.column + b.column - low);
  return {triangles.data + block * triangles.size + place, triangles.count, blocks.count * triangles.size};
}

/// `lanes` lanes share each entry of the answer. Those below the diagonal become zero.
__global__ void assemble_kernel(ColumnBlocks blocks, Triangles triangles, BlockProducts products, GramAnswer answer,
                                int lanes, bool first) {
  const Index at = grid_index() / lanes;
  const Index row = at / answer.columns();
  const Index j = at % answer.columns();
  const Index i = row == answer.leading ? j : row;
  const bool inside = at < answer.size();
  DoubleDouble sum =
      sum_partials(inside && i <= j ? partials_of(i, j, blocks, triangles, products, answer) : Partials{}, lanes);
  if (!inside || thread_index() % lanes != 0) return;
  if (!first) sum += DoubleDouble{answer.data[at], answer.errors != nullptr ? answer.errors[at] : 0};
  answer.data[at] = sum.high;
  if (answer.errors != nullptr) answer.errors[at] = sum.low;
}

}  // namespace

double* const* list_products(Workspace& workspace, const MatrixView& x, ColumnBlocks blocks, BlockProducts products,
                             Index run, Index calls) {
  const Index runs = calls * products.splits;
  auto** const operands = workspace.reserve<double*>(Use::pointers, 3 * runs * products.pairs);
  workspace.launch(list_products_kernel, divide_up(runs * blocks.count * blocks.count, kThreads), 0, x, blocks,
                   products, run, calls, operands);
  return operands;
}

void assemble(Workspace& workspace, ColumnBlocks blocks, Triangles triangles, BlockProducts products, GramAnswer answer,
              bool first) {
  const int lanes = lanes_for_each_sum(triangles.count, answer.size());
  workspace.launch(assemble_kernel, divide_up(answer.size() * lanes, kThreads), 0, blocks, triangles, products, answer,
                   lanes, first);
}

}  // namespace linreg::cuda
