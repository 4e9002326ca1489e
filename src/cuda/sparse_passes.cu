// The GPU's SparseMatrix: it keeps X in the orders that the passes need, and launches their kernels.
#include "backend/unified_kernel.hpp"
#include "cuda/context.hpp"
#include "cuda/sparse_gradient.cuh"
#include "cuda/sparse_gram.cuh"

namespace linreg::cuda {
namespace {

/// `found` gets the bits of each column's largest magnitude, which order as the magnitudes do, and then the complement
/// of Scan::first_bad.
__global__ void scan_kernel(Lines x, LineGroups groups, Rows rows, Bits* found) {
  const Index row = groups.line();
  if (row >= groups.lines || rows.leaves_out(cell(rows, row, 0))) return;
  const Index m = rows.columns();
  const double s = cell(rows, row, 0);
  const auto look = [&](Index j, double value) {
    const auto bits = static_cast<Bits>(__double_as_longlong(fabs(value)));
    if (!isfinite(value)) atomicMax(found + m, static_cast<Bits>(Scan::kClean - (row * m + j)));
    if (s > 0 && bits > found[j]) atomicMax(found + j, bits);
  };
  if (groups.lane() == 0) look(0, spoil_if_negative(s));
  groups.each(x, row, [&](Index entry) { look(1 + x.index(entry), x.value(entry)); });
  for (Index j = rows.predictors() + groups.lane(); j < m; j += groups.lanes) look(j, cell(rows, row, j));
}

class DeviceSparse final : public SparseMatrix {
 public:
  DeviceSparse(Gpu& gpu, Workspace& workspace, const MatrixView& x) : gpu_(gpu), workspace_(workspace) {
    const Structure structure = check_structure(workspace, x);
    entries_ = structure.entries.count;
    // Transposing also sorts the lines, and adds up repeated indices.
    StoredLines sorted{x, structure.entries};
    if (!structure.is_sorted) sorted = transpose(workspace, sorted);
    (sorted.view.sparse.format == Format::csr ? rows_ : columns_) = std::move(sorted);
  }

  [[nodiscard]] Index entries() const override { return entries_; }

  MatrixView by_rows() override {
    const CurrentDevice current(gpu_.index());
    return rows().view;
  }

  RowsCopy gather(const Labels& chosen) override {
    const CurrentDevice current(gpu_.index());
    const StoredLines& all = rows();
    StoredLines some = cuda::gather(workspace_, all, workspace_.on_device(Use::terms, chosen), chosen.count);
    return {{some.view, {}, {}}, std::move(some.storage)};
  }

  void expand(const Labels& chosen, Index first, const MatrixRef& to) override {
    const CurrentDevice current(gpu_.index());
    const StoredLines& all = rows();
    gpu_.run(unified::Fill{to.row_stride == 1 ? to : to.transposed(), 0, 0});
    cuda::expand(workspace_, all, chosen.count > 0 ? workspace_.on_device(Use::terms, chosen) : nullptr, first, to);
  }

  DenseMatrix gram(const Rows& given, const Frame& frame, Index leading) override {
    const CurrentDevice current(gpu_.index());
    const Index m = given.columns();
    std::vector<Index> tables(m);  // The places, and then the numbers.
    for (Index j = 0; j < m; ++j) {
      const bool is_full = j == 0 || j >= given.predictors() || frame.shift[j] != 0;
      tables[j] = is_full ? given.x.cols + std::ssize(tables) - m : j - 1;
      if (is_full) tables.push_back(j);
    }
    Pieces pieces = pieces_with(std::ssize(tables) - m);
    const Lines x(rows().view);
    const DenseMatrix panel = gpu_.allocate(pieces.full, given.count());
    const Index* const places = workspace_.upload<Index>(Use::terms, tables);
    const Framed z{{given, upload_frame(workspace_, frame)}, panel.transposed(), places + m, places};
    const LineGroups groups(x.lines, rows());
    workspace_.launch(start_panel_kernel, divide_up(panel.size(), kThreads), 0, z);
    workspace_.launch(finish_panel_kernel, groups.blocks(), 0, x, groups, z);

    DenseMatrix answer = gpu_.allocate(m, leading + 1);
    if (leading == 1) {
      sum_columns(pieces, MomentTerm{z, false}, places, answer.col(0));
      sum_columns(pieces, MomentTerm{z, true}, places, answer.col(1));
      return answer;
    }
    // Beyond one for each column, there are as many pieces as the scratch memory has room for.
    const Index spare = std::max(Index{1}, workspace_.scratch_values() / (2 * m));
    pieces.piece = std::max(kPieceEntries, divide_up(pieces.all_entries(), spare));
    const DenseMatrix room = gpu_.allocate(2 * m, pieces.count());
    auto* const partials = reinterpret_cast<DoubleDouble*>(room.data);
    workspace_.launch(piece_gram_kernel, divide_up(pieces.count(), kWarps), 0, pieces, x, z, m, partials);
    workspace_.launch(add_gram_kernel, divide_up(answer.size(), kThreads), 0, pieces, places, partials, answer);
    return answer;
  }

  DenseMatrix gradient(const Rows& given, const MatrixRef& coefficients) override {
    const CurrentDevice current(gpu_.index());
    DenseMatrix sums = gpu_.allocate(coefficients.rows + 2, coefficients.cols);
    for (Index t = 0; t < coefficients.cols; ++t) {
      Rows one = given;
      if (given.y.cols > 0) one.y = given.y.slice_cols(t, 1);
      sum_gradient(one, {coefficients.col(t), {}}, false, sums.col(t));
    }
    return sums;
  }

  DenseMatrix exact_gradient(const Rows& given, const Frame& frame, const Combinations& residuals) override {
    const CurrentDevice current(gpu_.index());
    const Index m = given.columns();
    const DeviceFrame held = upload_frame(workspace_, frame);
    std::vector<double> numbers(residuals.columns.begin(), residuals.columns.end());
    const DenseMatrix columns = gpu_.upload(column_major_ref(numbers.data(), std::ssize(numbers), 1));
    const DenseMatrix sums = gpu_.allocate(m, 2);
    DenseMatrix answer = gpu_.allocate(columns.rows, 2);
    for (Index c = 0; c < residuals.count(); ++c) {
      const Index first = residuals.starts[c];
      const Index terms = residuals.starts[c + 1] - first;
      std::vector<DoubleDouble> dense(m);
      for (Index term = first; term < first + terms; ++term)
        dense[residuals.columns[term]] += residuals.coefficients[term];
      const DenseMatrix parts = gpu_.upload({&dense[0].high, m, 2, 2, 1});
      sum_gradient(given, {parts, held}, true, sums);
      gpu_.run(unified::Gather{sums, answer.block(first, 0, terms, 2), {columns.block(first, 0, terms, 1)}});
    }
    return answer;
  }

  bool predict(const MatrixRef& coefficients, const OutputView& out) override {
    const CurrentDevice current(gpu_.index());
    int* const bad = workspace_.zeros<int>(Use::flags, 1);
    for (Index t = 0; t < coefficients.cols; ++t)
      combine_rows({coefficients.col(t), {}}, WritePrediction{{out.MatrixView::slice_cols(t, 1), bad}});
    return workspace_.download(bad, 1)[0] == 0;
  }

  Scan scan(const Rows& given) override {
    const CurrentDevice current(gpu_.index());
    const Index m = given.columns();
    const LineGroups groups(given.count(), rows());
    Bits* const found = workspace_.zeros<Bits>(Use::totals, m + 1);
    workspace_.launch(scan_kernel, groups.blocks(), 0, Lines(rows().view), groups, given, found);
    const std::vector<Bits> bits = workspace_.download(found, m + 1);
    Scan all{std::vector<double>(m), Scan::kClean - static_cast<Index>(bits[m])};
    for (Index j = 0; j < m; ++j) all.largest[j] = std::bit_cast<double>(bits[j]);
    return all;
  }

 private:
  const StoredLines& rows() { return rows_ ? *rows_ : rows_.emplace(transpose(workspace_, columns_.value())); }

  Pieces pieces_with(Index full) {
    const StoredLines& x = columns_ ? *columns_ : columns_.emplace(transpose(workspace_, rows_.value()));
    return {Lines(x.view), x.entries, full};
  }

  template <class Sink>
  void combine_rows(const Combination& c, const Sink& sink) {
    const StoredLines& x = rows();
    const LineGroups groups(x.view.rows, x);
    workspace_.launch(rows_kernel<Sink>, groups.blocks(), 0, Lines(x.view), groups, c, sink);
  }

  template <class Term>
  void sum_columns(const Pieces& pieces, const Term& term, const Index* places, const MatrixRef& out) {
    auto* const partials = workspace_.reserve<DoubleDouble>(Use::partials, pieces.count());
    workspace_.launch(piece_sums_kernel<Term>, divide_up(pieces.count(), kWarps), 0, pieces, term, partials);
    workspace_.launch(add_sums_kernel, divide_up(out.rows, kThreads), 0, pieces, places, partials, out);
  }

  void sum_gradient(const Rows& given, const Combination& c, bool of_targets, const MatrixRef& out) {
    const DenseMatrix room = gpu_.allocate(3, given.count());
    const WriteResidual residuals{{given, c.frame}, c, room.transposed()};
    combine_rows(c, residuals);
    sum_columns(pieces_with(out.rows - given.x.cols), GradientTerm{residuals, of_targets}, nullptr, out);
  }

  Gpu& gpu_;
  Workspace& workspace_;
  Index entries_;
  std::optional<StoredLines> rows_, columns_;
};

}  // namespace

std::shared_ptr<SparseMatrix> open_sparse(Gpu& gpu, Workspace& workspace, const MatrixView& x) {
  return std::make_shared<DeviceSparse>(gpu, workspace, x);
}

}  // namespace linreg::cuda
