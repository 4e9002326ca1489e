#include "data/sparse_rows.hpp"

#include "backend/algebra.hpp"
#include "data/factor_passes.hpp"

namespace linreg {
namespace {

/// An expanded block has at least the first of these numbers of values, which stay in the host's last cache. It grows
/// up to the second until it is square, since each block of a Gram pass pays for a whole answer.
constexpr Index kLeastBlockValues = Index{1} << 20;
constexpr Index kMostBlockValues = Index{1} << 24;
/// A product that is added at its own index costs about as much as 36 in the dense Gram kernel. So that kernel wins
/// where more than one value in six is stored.
constexpr double kLeastValuesForEntry = 6;
/// An entry's compensated product with one target costs about as much as expanding and reading so many values.
constexpr double kValuesForExactProduct = 16;

}  // namespace

SparseRows::SparseRows(const Rows& rows, const Lease& lease) : lease_(lease), rows_(rows) {
  const auto [values, offsets, indices] = arrays_of(rows.x);
  rows_.x.sparse.values = bring(values).data;
  rows_.x.sparse.offsets = bring(offsets).data;
  rows_.x.sparse.indices = bring(indices).data;
  rows_.x.memory = lease.memory();
  rows_.y = bring(rows.y);
  rows_.weights = bring(rows.weights);
  matrix_ = lease.backend().open_sparse(rows_.x);
}

MatrixView SparseRows::bring(const MatrixView& view) {
  if (view.cols == 0 || view.memory == lease_.memory()) return view;
  copies_.push_back(lease_.backend().allocate(divide_up(view.rows * bytes_per_row(view), sizeof(double)), 1));
  const OutputView local = compact_like(view, copies_.back().data, lease_.memory());
  lease_.gpu().copy(view, local, lease_.threads());
  return static_cast<const MatrixView&>(local);
}

Rows SparseRows::slice(Range range) const {
  if (range.count == rows_.count()) return rows_;
  Rows all = rows_;
  all.x = matrix_->by_rows();
  return all.slice(range.first, range.count);
}

RowsCopy SparseRows::gather_others(const Labels& chosen) const {
  return lease_.backend().gather({{}, rows_.y, rows_.weights, rows_.masked}, chosen);
}

RowsCopy SparseRows::gather(const Labels& chosen) const {
  RowsCopy all = gather_others(chosen);
  const RowsCopy x = matrix_->gather(chosen);
  all.x = x.x;
  all.storage = std::make_shared<std::array<std::shared_ptr<void>, 2>>(std::array{all.storage, x.storage});
  return all;
}

Index SparseRows::block_rows() const {
  const Index d = rows_.x.cols;
  const Index on_host = std::max(kLeastBlockValues / d, std::min(d, kMostBlockValues / d));
  const Index rows = lease_.memory() == Memory::host ? on_host : lease_.gpu().scratch_values() / d;
  return std::clamp(rows, Index{1}, rows_.count());
}

MatrixView SparseRows::expand_x(const Labels& chosen, Range range) {
  if (block_.cols < range.count) block_ = lease_.backend().allocate(rows_.x.cols, range.count);
  const MatrixRef x = block_.columns(0, range.count).transposed();
  matrix_->expand(chosen, range.first, x);
  return static_cast<MatrixView>(x.view(lease_.memory()));
}

Rows SparseRows::expand(Range range) {
  Rows some = Rows{{}, rows_.y, rows_.weights, rows_.masked}.slice(range.first, range.count);
  some.x = expand_x({}, range);
  return some;
}

RowsCopy SparseRows::expand(const Labels& chosen) {
  RowsCopy some = gather_others(chosen);
  some.x = expand_x(chosen, {0, chosen.count});
  return some;
}

void SparseRows::sample(std::span<const Index> chosen, Backend& into, const MatrixRef& to) const {
  if (into.memory() == lease_.memory()) return matrix_->expand(labels(chosen), 0, to);
  const DenseMatrix part = lease_.backend().allocate(to.rows, to.cols);
  matrix_->expand(labels(chosen), 0, part);
  into.run(unified::Gather{into.hold(part), to});
}

// A shift is a median or a mean, so only a column that is mostly stored has one, and filling in its zeros is cheap.
DenseMatrix SparseRows::gram(const GramRequest& request) {
  Frame frame = request.frame;
  if (!request.shift.empty()) std::copy_n(fetch(request.shift).data, request.shift.rows, frame.shift.begin());
  const Index shifted =
      std::count_if(&frame.shift[0], &frame.shift[0] + rows_.predictors(), [](double shift) { return shift != 0; });
  const double stored = std::max(static_cast<double>(matrix_->entries()) / static_cast<double>(rows_.count()),
                                 static_cast<double>(shifted)) +
                        static_cast<double>(1 + rows_.y.cols);
  if (request.leading > 1 && stored * kLeastValuesForEntry > static_cast<double>(rows_.columns())) return {};
  if (request.whitener.empty()) return matrix_->gram(rows_, frame, request.leading);

  // Whitening would fill the rows in. Those of their factor have the same Gram matrix, and are far fewer.
  if (frame.tie() != factor_frame_.tie()) {
    factor_ = matrix_->factor(rows_, frame);
    factor_frame_ = frame;
  }
  return factor_.empty() ? DenseMatrix() : gram_of_rows(copy_of(factor_), request);
}

// The products with X are the compensated gradient of residuals that are the shifted targets alone, which has the
// digits to shift X afterwards. The dense pass gives the rest, from rows with no X.
DenseMatrix SparseRows::cross_products(const CrossRequest& request) const {
  const Index p = rows_.predictors();
  const Index k = rows_.y.cols;
  const auto n = static_cast<double>(rows_.count());
  const double stored = static_cast<double>(matrix_->entries()) / n + static_cast<double>(k);
  if (stored * static_cast<double>(k) * kValuesForExactProduct > static_cast<double>(p)) return {};
  const Matrix given = to_host(request.frame);
  Frame frame(p + k);
  frame.scale = to_vector(given.col(0));
  frame.weight_scale = request.weight_scale;
  frame.checked = true;
  Combinations targets;
  for (Index t = 0; t < k; ++t) {
    for (Index j = 0; j <= p; ++j) {
      targets.columns.push_back(j < p ? j : p + t);
      targets.coefficients.push_back({j == 0 ? -given(p + t, 1) : j < p ? 0.0 : 1.0});
    }
    targets.starts.push_back(std::ssize(targets.columns));
  }
  const DoubleDoubles products = to_double_doubles(matrix_->exact_gradient(rows_, frame, targets));

  Backend& backend = lease_.backend();
  Matrix without_x(1 + k, 2);
  without_x << given.row(0), given.bottomRows(k);
  Rows others = rows_;
  others.x = Rows::of_shape(rows_.count(), 0, 0).x;
  const Matrix rest = to_host(backend.cross_products(others, {upload(backend, without_x), request.weight_scale}));
  Matrix sums(p + 2, k);
  sums.bottomRows(2) = rest.bottomRows(2);
  for (Index t = 0; t < k; ++t) {
    const DoubleDouble* const own = &products[t * (p + 1)];
    for (Index j = 0; j < p; ++j) sums(j, t) = rounded(own[j] - own[0] * given(j, 1));
  }
  return upload(backend, sums);
}

DenseMatrix SparseRows::gradient(Range range, bool subtract_y, const MatrixRef& coefficients) const {
  Rows some = slice(range);
  if (!subtract_y) some.y = {};
  const bool is_whole = range.count == rows_.count();
  return (is_whole ? matrix_ : lease_.backend().open_sparse(some.x))->gradient(some, coefficients);
}

bool SparseRows::predict(const MatrixRef& coefficients, const OutputView& out) const {
  if (out.memory == lease_.memory()) return matrix_->predict(coefficients, out);
  const DenseMatrix room = lease_.backend().allocate(out.rows, out.cols);
  const OutputView local = compact_like(out, room.data, lease_.memory());
  const bool finite = matrix_->predict(coefficients, local);
  lease_.gpu().copy(local, out, lease_.threads());
  lease_.gpu().wait();
  return finite;
}

}  // namespace linreg
