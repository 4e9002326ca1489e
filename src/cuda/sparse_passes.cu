// The passes over a sparse X. A group of lanes takes a row for X c, and a warp takes a piece of a column for X^T u and
// for the Gram matrix. A second kernel adds each column's pieces in order. All are bound by the loads at the indices,
// so all sum in double-double arithmetic.
#include "backend/unified_kernel.hpp"
#include "cuda/context.hpp"
#include "cuda/sparse_lanes.cuh"

namespace linreg::cuda {
namespace {

/// A piece of this many entries repays the search for its column, and a column of millions still fills the card.
constexpr Index kPieceEntries = 1024;

/// The columns of X, and after them some `full` ones with an entry in every row, cut into pieces. All entries are
/// numbered in one sequence, which is cut at each multiple of `piece` and at each column's end. So the piece of column
/// q that starts in stretch s can have the number q + s, and no table is needed.
struct Pieces {
  Lines x;
  Range entries;
  Index full;
  Index piece = kPieceEntries;

  struct Piece {
    Index column, from, to;
  };

  [[nodiscard]] constexpr Index all_entries() const { return entries.count + full * x.length; }
  [[nodiscard]] constexpr Index count() const { return all_entries() / piece + x.lines + full; }
  [[nodiscard]] __device__ Index start(Index q) const {
    return q < x.lines ? x.start(q) - entries.first : entries.count + (q - x.lines) * x.length;
  }
  [[nodiscard]] __device__ Index first_of(Index q) const { return q + start(q) / piece; }

  [[nodiscard]] __device__ Piece find(Index number) const {
    Index q = 0;
    for (Index end = x.lines + full; q + 1 < end;) {
      const Index middle = (q + end) / 2;
      (first_of(middle) <= number ? q : end) = middle;
    }
    const Index cut = (number - q) * piece;
    return {q, cut < start(q) ? start(q) : cut, lesser(start(q + 1), cut + piece)};
  }

  [[nodiscard]] __device__ Index row(Index q, Index at) const {
    return q < x.lines ? x.index(entries.first + at) : at - start(q);
  }
  /// 1 in a full column.
  [[nodiscard]] __device__ double value(Index q, Index at) const {
    return q < x.lines ? x.value(entries.first + at) : 1;
  }
};

/// The weights as a pass sees them.
struct Weights {
  Rows rows;
  DeviceFrame frame;

  /// Returns false for a row that must not be read.
  __device__ bool get(Index row, double& s) const {
    const double given = cell(rows, row, 0);
    s = given * frame.weight_scale;
    return !rows.leaves_out(given) && !(given == 0 && frame.checked);
  }
};

/// A column of coefficients for [1 X] or for all of Z, and perhaps one of their low parts.
struct Combination {
  MatrixRef parts;
  DeviceFrame frame;

  [[nodiscard]] __device__ DoubleDouble times(Index j, double value) const {
    return DoubleDouble{parts(j, 0), parts.cols > 1 ? parts(j, 1) : 0} * (value * frame.scale_of(j));
  }
};

/// Gives `sink(row, sum)` the combination of each row's [1 x].
template <class Sink>
__global__ void rows_kernel(Lines x, LineGroups groups, Combination c, Sink sink) {
  const Index row = groups.line();
  DoubleDouble sum;
  if (row < groups.lines) groups.each(x, row, [&](Index entry) { sum += c.times(1 + x.index(entry), x.value(entry)); });
  sum = sum_lanes(sum, 1, groups.lanes);
  if (row < groups.lines && groups.lane() == 0) sink(row, sum + c.times(0, 1));
}

struct WritePrediction {
  Predictions to;

  __device__ void operator()(Index row, DoubleDouble sum) const {
    if (!store(to.out, row, 0, sum.high)) *to.bad = 1;
  }
};

/// Writes the two parts of s r, and s r^2. A combination of [1 X] alone has the one target subtracted, if there is one.
struct WriteResidual {
  Weights weights;
  Combination c;
  MatrixRef out;

  __device__ void operator()(Index row, DoubleDouble r) const {
    const Rows& rows = weights.rows;
    for (Index j = rows.predictors(); j < rows.columns(); ++j)
      r += j < c.parts.rows ? c.times(j, cell(rows, row, j)) : DoubleDouble{-cell(rows, row, j)};
    double s = 0;
    if (!weights.get(row, s)) r = {};
    const DoubleDouble u = r * s;
    out(row, 0) = u.high;
    out(row, 1) = u.low;
    out(row, 2) = spoil_if_negative(s) * r.high * r.high;
  }
};

/// The terms of z^T S r. The full columns are the ones, and then the targets or else s r^2 and s.
struct GradientTerm {
  WriteResidual residuals;
  bool of_targets;

  __device__ DoubleDouble operator()(Index q, Index row, double value) const {
    const Rows& rows = residuals.weights.rows;
    const MatrixRef& u = residuals.out;
    const Index d = rows.x.cols;
    if (q > d && !of_targets) return {q == d + 1 ? u(row, 2) : cell(rows, row, 0)};
    if (u(row, 0) == 0) return {};  // The row may be left out.
    const Index j = q < d ? 1 + q : q == d ? 0 : q;
    return DoubleDouble{u(row, 0), u(row, 1)} * ((q > d ? cell(rows, row, j) : value) * residuals.c.frame.scale_of(j));
  }
};

/// Z in a frame, whose full columns are the ones, those of X that are shifted, and the targets.
struct Framed {
  Weights weights;
  MatrixRef panel;       ///< The full columns.
  const Index* numbers;  ///< In Z, of each full column.
  const Index* places;   ///< Among the pieces' columns, of each column of Z.

  /// From a value of the pieces. A shifted column's own entries count as zero.
  [[nodiscard]] __device__ double at(Index q, Index row, double value) const {
    const Index d = weights.rows.x.cols;
    if (q >= d) return panel(row, q - d);
    return places[1 + q] == q ? value * weights.frame.scale_of(1 + q) : 0;
  }
};

/// The terms of each column's sum, or of its sum of squares.
struct MomentTerm {
  Framed z;
  bool squared;

  __device__ DoubleDouble operator()(Index q, Index row, double value) const {
    double s = 0;
    if (!z.weights.get(row, s)) return {};
    const double own = z.at(q, row, value);
    return {spoil_if_negative(s) * own * (squared ? own : 1)};
  }
};

/// Fills the panel as if X had no entries.
__global__ void start_panel_kernel(Framed z) {
  if (grid_index() >= z.panel.size()) return;
  const Index row = grid_index() / z.panel.cols;
  const Index j = z.numbers[grid_index() % z.panel.cols];
  const double value = j == 0 ? 1 : j < z.weights.rows.predictors() ? 0 : cell(z.weights.rows, row, j);
  z.panel(row, grid_index() % z.panel.cols) = value * z.weights.frame.scale_of(j) - z.weights.frame.shift_of(j);
}

__global__ void finish_panel_kernel(Lines x, LineGroups groups, Framed z) {
  if (groups.line() >= groups.lines) return;
  groups.each(x, groups.line(), [&](Index entry) {
    const Index j = 1 + x.index(entry);
    if (const Index place = z.places[j] - x.length; place >= 0 && x.value(entry) != 0)
      z.panel(groups.line(), place) += x.value(entry) * z.weights.frame.scale_of(j);
  });
}

template <class Term>
__global__ void piece_sums_kernel(Pieces pieces, Term term, DoubleDouble* partials) {
  const Index number = grid_index() / 32;
  if (number >= pieces.count()) return;
  const auto [q, from, to] = pieces.find(number);
  DoubleDouble sum;
  for (Index at = from + lane_index(); at < to; at += 32) sum += term(q, pieces.row(q, at), pieces.value(q, at));
  sum = sum_lanes(sum);
  if (lane_index() == 0) partials[number] = sum;
}

/// Each piece of a column adds its multiples of the rows of Z to a whole column of G of its own (Gustavson, 1978). The
/// lanes share a row, in which no two entries but zeros have one index.
__global__ void piece_gram_kernel(Pieces pieces, Lines by_rows, Framed z, Index m, DoubleDouble* partials) {
  const Index number = grid_index() / 32;
  if (number >= pieces.count()) return;
  const auto [q, from, to] = pieces.find(number);
  if (q < by_rows.length && z.places[1 + q] != q) return;
  DoubleDouble* const sums = partials + number * m;
  for (Index j = lane_index(); j < m; j += 32) sums[j] = {};
  for (Index at = from; at < to; ++at) {
    const Index row = pieces.row(q, at);
    double s = 0;
    if (!z.weights.get(row, s)) continue;
    const double factor = spoil_if_negative(s) * z.at(q, row, pieces.value(q, at));
    __syncwarp();
    for (Index entry = by_rows.start(row) + lane_index(); entry < by_rows.start(row + 1); entry += 32) {
      const double value = z.at(by_rows.index(entry), row, by_rows.value(entry));
      if (value != 0) sums[1 + by_rows.index(entry)] += DoubleDouble{factor * value};
    }
    for (Index c = lane_index(); c < z.panel.cols; c += 32)
      sums[z.numbers[c]] += DoubleDouble{factor * z.panel(row, c)};
  }
}

/// A thread adds the pieces of one column of Z, to a row of `out`: the sum, and its low part if there is room. Without
/// `places`, the first full column is the ones, and the others follow X.
__global__ void add_sums_kernel(Pieces pieces, const Index* places, const DoubleDouble* partials, MatrixRef out) {
  const Index j = grid_index();
  if (j >= out.rows) return;
  const Index d = pieces.x.lines;
  const Index q = places != nullptr ? places[j] : j == 0 ? d : j <= d ? j - 1 : j;
  DoubleDouble sum;
  for (Index number = pieces.first_of(q), end = pieces.first_of(q + 1); number < end; ++number) sum += partials[number];
  out(j, 0) = sum.high;
  if (out.cols > 1) out(j, 1) = sum.low;
}

/// Likewise for one element of the answer to a GramRequest.
__global__ void add_gram_kernel(Pieces pieces, const Index* places, const DoubleDouble* partials, MatrixRef answer) {
  if (grid_index() >= answer.size()) return;
  const Index i = grid_index() % answer.rows;
  const Index j = grid_index() / answer.rows;
  const Index q = places[j == answer.cols - 1 ? i : j];
  DoubleDouble sum;
  for (Index number = pieces.first_of(q), end = pieces.first_of(q + 1); number < end; ++number)
    sum += partials[number * answer.rows + i];
  answer(i, j) = sum.high;
}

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
