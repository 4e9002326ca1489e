// Chooses the kernels of a Gram pass, and cuts the rows into chunks where they must be copied.
#include "cuda/gram.hpp"

#include "cuda/algebra.hpp"
#include "cuda/gram_kernels.hpp"

namespace linreg::cuda {
namespace {

/// Columns beside a block in the panel kernel: the ones, and up to 7 targets.
constexpr Index kBeside = 8;
/// Up to this many columns the whole triangle costs no more than reading the rows.
constexpr Index kFreeTriangle = 40;

// A product of two blocks is summed on three levels, and the bound on its error grows with the sum of their lengths.
/// The most rows in one cuBLAS product. With fewer, adding to the result would cost too much beside computing it.
constexpr Index kLongestRun = 1792;
/// The most products that cuBLAS adds to one result, and the most plain additions of those results to the answer.
constexpr Index kMostAdditions = 128;
/// Rows are not split into runs shorter than this only to keep processors busy.
constexpr Index kShortestRun = 256;

/// How the rows go through scratch memory. A chunk takes `calls` batched products, each of `splits` runs of rows.
struct Chunking {
  Index splits, run, calls;

  [[nodiscard]] Index rows_per_call() const { return splits * run; }
  [[nodiscard]] Index height() const { return calls * rows_per_call(); }
};

/// Equal blocks, as wide as the panel kernel allows.
ColumnBlocks cut_columns(const Workspace& workspace, Index d) {
  const Index count = divide_up(d, widest_panel(workspace) - kBeside);
  return {count, round_up(divide_up(d, count), 8)};
}

/// The number of runs whose products, at one to a processor, fill nine tenths of as few waves as possible.
Index splits_that_fill_the_gpu(Index pairs, Index processors) {
  Index places = processors;
  while (10 * (places % pairs) > places) places += processors;
  return places / pairs;
}

/// For `n` rows that take `width` values each in scratch memory.
Chunking cut_rows(const Workspace& workspace, Index n, Index width, ColumnBlocks blocks, Index pairs) {
  const Index result_size = pairs * blocks.width * blocks.width;
  // However little scratch there is, a chunk may be as large as one partial result.
  const Index budget = std::max(workspace.scratch_values(), result_size);
  const Index height = std::max<Index>(budget / width, kCopiedRows);
  Index splits = 1;
  if (pairs > 0) {
    const Index most = std::min(budget / result_size, std::min(height, n) / kShortestRun);
    splits = std::clamp(most, Index{1}, splits_that_fill_the_gpu(pairs, workspace.processors()));
  }
  const Index longest = std::min(kLongestRun, height / splits / kCopiedRows * kCopiedRows);
  // Runs are made equal, so that the last call multiplies little padding.
  const Index all_calls = divide_up(n, splits * longest);
  const Index run = round_up(divide_up(n, all_calls * splits), kCopiedRows);
  const Index calls = std::min(all_calls, height / (splits * run));
  return {splits, run, pairs > 0 ? std::min(calls, kMostAdditions) : calls};
}

void add_triangles(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
  (rows.x.type == ElementType::f32 ? gram_panel<float> : gram_panel<double>)(workspace, rows, job, sums);
}

/// A pass that copies the rows to scratch memory as f64, a chunk at a time.
class ChunkedPass {
 public:
  /// A row of the copy has `width` values.
  ChunkedPass(Workspace& workspace, Libraries& libraries, Index n, Index width, ColumnBlocks blocks, GramAnswer answer)
      : workspace_(workspace), libraries_(libraries), n_(n), blocks_(blocks), answer_(answer) {
    const Index leading_blocks =
        blocks.count == 1 ? 0 : divide_up(std::min(answer.leading - 1, answer.d), blocks.width);
    products_.pairs = blocks.pairs_before(leading_blocks);
    chunking_ = cut_rows(workspace, n, width, blocks, products_.pairs);
    products_.splits = chunking_.splits;
    scratch_ = workspace.reserve(Use::staged, chunking_.height() * width);
  }

  [[nodiscard]] double* scratch() const { return scratch_; }
  [[nodiscard]] Index height() const { return chunking_.height(); }

  /// `fill(range, padded, triangles)` copies a range of rows to scratch memory, followed by zeros up to `padded` rows,
  /// and adds to the triangles. `x` is where it puts the blocks.
  template <class Fill>
  void run(const MatrixView& x, Fill fill) {
    const Index batch = products_.splits * products_.pairs;
    double* const* operands = nullptr;
    if (batch > 0) {
      products_.data = workspace_.reserve(Use::products, batch * blocks_.width * blocks_.width);
      operands = list_products(workspace_, x, blocks_, products_, chunking_.run, chunking_.calls);
    }
    // One block promises the error of the panel kernel alone, which leaves no room for plain additions.
    const Index additions = blocks_.count == 1 ? 1 : kMostAdditions;
    const Index period = std::max(Index{1}, additions / chunking_.calls) * height();
    if (divide_up(n_, period) > additions) answer_.errors = workspace_.reserve(Use::totals, answer_.size());

    for (Index start = 0; start < n_; start += period) {
      Triangles triangles;
      for (Index first = start; first < std::min(n_, start + period); first += height()) {
        const Index count = std::min(height(), n_ - first);
        const Index calls = divide_up(count, chunking_.rows_per_call());
        fill(Range{first, count}, calls * chunking_.rows_per_call(), triangles);
        for (Index call = 0; batch > 0 && call < calls; ++call) {
          libraries_.listed_products(x.slice_rows(0, chunking_.run).slice_cols(0, blocks_.width),
                                     operands + 3 * call * batch, batch, first == start && call == 0 ? 0 : 1);
        }
      }
      assemble(workspace_, blocks_, triangles, products_, answer_, start == 0);
    }
  }

 private:
  Workspace& workspace_;
  Libraries& libraries_;
  Index n_;
  ColumnBlocks blocks_;
  GramAnswer answer_;
  BlockProducts products_;
  Chunking chunking_{};
  double* scratch_ = nullptr;
};

/// One kernel reads the rows where they lie, and nothing is copied.
void gram_of_one_block(Workspace& workspace, const Rows& rows, const GramInputs& inputs, const GramAnswer& answer) {
  const PanelJob job{{1, rows.x.cols}, inputs.shift + 1, inputs.checked};
  Triangles triangles;
  const auto& first = workspace.tuning().gram;
  if (!(first && first(workspace, rows, job, triangles)) && !gram_narrow(workspace, rows, job, triangles))
    add_triangles(workspace, rows, job, triangles);
  assemble(workspace, job.blocks, triangles, {}, answer, true);
}

/// The panel kernel reads the rows where they lie. It has bandwidth to spare, so it also makes the copy for cuBLAS.
void gram_of_blocks(Workspace& workspace, Libraries& libraries, const Rows& rows, const GramInputs& inputs,
                    const GramAnswer& answer) {
  const ColumnBlocks blocks = cut_columns(workspace, rows.x.cols);
  const Index width = blocks.count * blocks.width;
  ChunkedPass pass(workspace, libraries, rows.count(), width, blocks, answer);
  const PanelJob job{blocks, inputs.shift + 1, inputs.checked, false, pass.scratch()};
  pass.run(row_major(job.copy, pass.height(), width, Memory::device), [&](Range range, Index padded, Triangles& sums) {
    if (padded > range.count) {
      check(cudaMemsetAsync(job.copy + range.count * width, 0, (padded - range.count) * width * sizeof(double),
                            workspace.stream()),
            "clearing memory");
    }
    add_triangles(workspace, rows.slice(range.first, range.count), job, sums);
  });
}

/// Z is staged and whitened first, and the same kernels then read that copy.
void gram_of_staged_rows(Workspace& workspace, Libraries& libraries, const Rows& rows, const GramInputs& inputs,
                         GramAnswer answer) {
  // Targets that do not fit beside a block are cut into blocks with X.
  if (answer.k >= kBeside) answer = {answer.data, answer.leading, answer.d + answer.k, 0};
  const ColumnBlocks blocks =
      rows.columns() <= widest_panel(workspace) ? ColumnBlocks{1, answer.d} : cut_columns(workspace, answer.d);
  const Index width = std::max(rows.columns(), 1 + blocks.count * blocks.width);
  ChunkedPass pass(workspace, libraries, rows.count(), width, blocks, answer);
  const OutputView z = col_major(pass.scratch(), pass.height(), width, Memory::device);
  const MatrixView y = answer.k > 0 ? static_cast<MatrixView>(z.slice_cols(1 + answer.d, answer.k)) : MatrixView{};
  const Rows copy{z.slice_cols(1, answer.d), y, z.slice_cols(0, 1)};
  pass.run(copy.x, [&](Range range, Index padded, Triangles& sums) {
    stage(workspace, rows.slice(range.first, range.count),
          {inputs.scale, inputs.shift, inputs.weight_scale, inputs.checked}, z.slice_rows(0, padded));
    if (inputs.whitener.cols > 0) {
      trsm(libraries, CUBLAS_SIDE_RIGHT, inputs.whitener,
           {pass.scratch(), range.count, inputs.leading, 1, z.col_stride});
    }
    add_triangles(workspace, copy.slice(0, range.count), {.blocks = blocks, .staged = true}, sums);
  });
}

}  // namespace

void gram(Workspace& workspace, Libraries& libraries, const Rows& rows, const GramInputs& inputs, double* answer) {
  const GramAnswer to{answer, inputs.leading, rows.x.cols, rows.y.cols};
  const auto is_like_x = [&](const MatrixView& view) { return view.cols == 0 || view.type == rows.x.type; };
  const bool whitened = inputs.whitener.cols > 0;
  const bool in_place = !whitened && !has_small_type(rows) && inputs.scale == nullptr && inputs.weight_scale == 1 &&
                        is_like_x(rows.y) && is_like_x(rows.weights);

  if (rows.count() == 0) {
    check(cudaMemsetAsync(answer, 0, to.size() * sizeof(double), workspace.stream()), "clearing memory");
  } else if (inputs.precision != Precision::f64) {
    gram_in_low_precision(libraries, rows, inputs, answer);
  } else if (in_place && rows.columns() <= (inputs.leading == 1 ? kFreeTriangle : widest_panel(workspace))) {
    gram_of_one_block(workspace, rows, inputs, to);
  } else if (inputs.leading == 1 && !whitened) {
    sum_columns(workspace, rows, {inputs.scale, inputs.shift, inputs.weight_scale, inputs.checked}, answer);
  } else if (in_place && rows.y.cols < kBeside) {
    gram_of_blocks(workspace, libraries, rows, inputs, to);
  } else {
    gram_of_staged_rows(workspace, libraries, rows, inputs, to);
  }
}

double gram_error(const Workspace& workspace, Index columns) {
  return columns <= widest_panel(workspace) ? 1 : static_cast<double>(kLongestRun + 2 * kMostAdditions) / kLongestSum;
}

}  // namespace linreg::cuda
