#include "models/penalties/centred_rows.hpp"

#include "data/checks.hpp"
#include "models/penalties/penalties.hpp"
#include "models/ridge/folds.hpp"

namespace linreg::penalties {
namespace {

/// Up to this many columns, screening would leave few out.
constexpr Index kMostUnscreened = 512;
/// Past this many columns, a sparse X has a Gram matrix that dwarfs it; and past this many values, a dense copy.
constexpr Index kMostSparseGram = 4096;
constexpr double kMostExpanded = 0x1p24;
/// A product with a column that is not centred errs by the roundoff times its centre over its spread. Up to this ratio,
/// that is no more than the noise that the solvers allow for.
constexpr double kMostOffset = 1e3;

double values_in(const Rows& rows) { return static_cast<double>(rows.count()) * static_cast<double>(rows.columns()); }

/// Whether the backend's algebra can read a view where it lies.
bool is_plain(const MatrixView& view, const Backend& backend) {
  return view.data != nullptr && view.type == ElementType::f64 && view.memory == backend.memory() &&
         ((view.row_stride == 1 && view.col_stride >= view.rows) ||
          (view.col_stride == 1 && view.row_stride >= view.cols));
}

/// Some rows of a view, on the host.
Matrix download(const LocalPasses& local, const MatrixView& view, std::span<const Index> rows) {
  Backend& owner = local.lease().owner_of(view.memory);
  const DenseMatrix values = owner.allocate(std::ssize(rows), view.cols);
  owner.sample(view, rows, values);
  return to_host(values);
}

// Two passes, which give some columns of all `n` rows, column after column. Rows that are not here are zero.

/// [s Y].
std::vector<double> place_outcomes(LocalPasses& local, Index n) {
  const Rows& rows = local.rows();
  if (rows.count() == 0) return {};
  std::vector<double> all(n * (1 + rows.y.cols));
  auto here = Matrix::Map(all.data(), n, 1 + rows.y.cols).middleRows(local.first_row(), rows.count());
  here.col(0).setOnes();
  if (rows.weighted()) here.col(0) = download(local, rows.weights, first_indices(rows.count()));
  here.rightCols(rows.y.cols) = download(local, rows.y, first_indices(rows.count()));
  return all;
}

/// Of X. Those of a sparse X are its predictions from unit coefficients.
std::vector<double> place_columns(LocalPasses& local, std::span<const Index> chosen, Index n) {
  constexpr Index kPredictedAtOnce = 32;
  const MatrixView& x = local.rows().x;
  if (x.rows == 0) return {};
  std::vector<double> all(n * chosen.size());
  auto here = Matrix::Map(all.data(), n, std::ssize(chosen)).middleRows(local.first_row(), x.rows);
  if (!x.is_sparse()) {
    here = download(local, {x.data, x.type, x.memory, x.cols, x.rows, x.col_stride, x.row_stride}, chosen).transpose();
    return all;
  }
  for (Index first = 0; first < here.cols(); first += kPredictedAtOnce) {
    Matrix units = Matrix::Zero(1 + x.cols, std::min(kPredictedAtOnce, here.cols() - first));
    for (Index c = 0; c < units.cols(); ++c) units(1 + chosen[first + c], c) = 1;
    const DenseMatrix out = local.backend().allocate(x.rows, units.cols());
    local.predict(units, out.view(out.memory()));
    here.middleCols(first, units.cols()) = map_of(fetch(out));
  }
  return all;
}

/// What a factor needs of the moments.
struct Centring {
  Frame frame;
  Vector to_unit, centres, offsets;
  bool is_tame;  ///< Whether products with X as it is keep their digits.
};

/// X stays as it is, and its columns are centred and weighted as they are fetched.
class CentredRows : public Factor {
 public:
  [[nodiscard]] Index height() const final { return roots_.size(); }
  [[nodiscard]] bool is_screened() const final { return true; }

  [[nodiscard]] Matrix columns(const Indices& chosen) const final {
    Indices of_x = chosen;
    std::erase_if(of_x, [&](Index j) { return j >= d_; });
    const DenseMatrix raw = of_x.empty() ? DenseMatrix() : raw_columns(of_x);
    Matrix out(height(), chosen.size());
    for (Index c = 0, next = 0; c < out.cols(); ++c) {
      const Index j = chosen[c];
      const double* const values = j < d_ ? &raw(0, next++) : y_.col(j - d_).data();
      const double centre = how_.centres[j];
      const double to_unit = how_.to_unit[j];
      for (Index i = 0; i < out.rows(); ++i) out(i, c) = (values[kept_[i]] - centre) * roots_[i] * to_unit;
    }
    return out;
  }

 protected:
  CentredRows(RowPasses& passes, Centring how)
      : how_(std::move(how)), n_(passes.rows().count()), d_(passes.rows().x.cols) {
    const std::vector<double> values = passes.ask<place_outcomes>(n_);
    const auto outcomes = Matrix::Map(values.data(), n_, 1 + passes.rows().y.cols);
    for (Index i = 0; i < n_; ++i) {
      if (outcomes(i, 0) > 0) kept_.push_back(i);
    }
    roots_ = (outcomes.col(0)(kept_) * how_.frame.weight_scale).cwiseSqrt();
    y_ = outcomes.rightCols(outcomes.cols() - 1);
  }

  /// On the host, with all rows.
  [[nodiscard]] virtual DenseMatrix raw_columns(const Indices& chosen) const = 0;

  /// A^T r, from X^T S r and the sum of S r.
  [[nodiscard]] Vector centred(const double* products, double total) const {
    return (Vector::Map(products, d_) - total * how_.centres.head(d_)).cwiseProduct(how_.to_unit.head(d_));
  }

  Centring how_;
  Index n_, d_;
  Matrix y_;
  Indices kept_;  // The rows that have weight,
  Vector roots_;  // and the roots of those weights.
};

/// All of X in the backend's memory. It is copied only if it cannot be read in place.
class ResidentRows final : public CentredRows {
 public:
  ResidentRows(RowPasses& passes, const Centring& how, Index& reads)
      : CentredRows(passes, how), backend_(passes.backend()), reads_(reads) {
    const MatrixView& x = passes.rows().x;
    if (how.is_tame && !passes.rows().masked && is_plain(x, backend_)) {
      x_ = {const_cast<double*>(static_cast<const double*>(x.data)), n_, d_, x.row_stride, x.col_stride};
      return;
    }
    check_memory(values_in(passes.rows()), passes.rows());
    copy_ = passes.copy_rows(backend_);
    ++reads_;
    x_ = copy_.columns(1, d_);
    if (!how.is_tame) move_to_frame();
  }

  [[nodiscard]] Matrix correlate(const Matrix& residuals) const override {
    ++reads_;
    Matrix weighted = Matrix::Zero(n_, residuals.cols());
    weighted(kept_, Eigen::all) = roots_.asDiagonal() * residuals;
    const DenseMatrix products = backend_.allocate(d_, residuals.cols());
    backend_.gemm(1, x_.transposed(), lend(backend_, weighted), 0, products);
    Matrix out = to_host(products);
    for (Index c = 0; c < out.cols(); ++c) out.col(c) = centred(&out(0, c), weighted.col(c).sum());
    return out;
  }

 private:
  [[nodiscard]] DenseMatrix raw_columns(const Indices& chosen) const override {
    const DenseMatrix raw = backend_.allocate(n_, std::ssize(chosen));
    if (backend_.memory() == Memory::device || x_.row_stride == 1) {
      backend_.run(unified::Gather{x_, raw, {}, Selected(backend_, chosen)});
      return fetch(raw);
    }
    // A row at a time, since the elements of one column lie on as many pages.
    for (Index i = 0; i < n_; ++i) {
      for (Index c = 0; c < raw.cols; ++c) raw(i, c) = x_(i, chosen[c]);
    }
    return raw;
  }

  /// Scales and shifts the copy as the moments saw it, and clears the rows of weight zero, which might overflow.
  void move_to_frame() {
    const Index k = y_.cols();
    const MatrixRef values = copy_.columns(1, d_ + k);
    Vector ones = Vector::Zero(n_);
    ones(kept_).setOnes();
    backend_.run(unified::Gather{values, values, Selected(backend_, ones),
                                 Selected(backend_, Vector(Vector::Map(&how_.frame.scale[1], d_ + k)))});
    backend_.gemm(-1, lend(backend_, ones), lend(backend_, Vector::Map(&how_.frame.shift[1], d_ + k)).transposed(), 1,
                  values);
    y_ = to_host(copy_.share(values.columns(d_, k)));
    how_.centres = how_.offsets;
  }

  Backend& backend_;
  Index& reads_;
  DenseMatrix copy_;
  MatrixRef x_;
};

/// An X that is sparse, or spread over ranks. Only the dual method, which needs products with any residual, copies it.
class DistantRows final : public CentredRows {
 public:
  DistantRows(RowPasses& passes, const Centring& how, Index& reads)
      : CentredRows(passes, how), passes_(passes), reads_(reads) {
    Matrix means = Matrix::Zero(1 + d_, y_.cols());
    means.row(0) = how.centres.tail(y_.cols());
    at_zero_ = slopes(means, true) * how.to_unit.tail(y_.cols()).asDiagonal();
  }

  [[nodiscard]] Matrix gradients(const Matrix& v, const Matrix& /*residuals*/, Index target) const override {
    Matrix coefficients(1 + d_, v.cols());
    coefficients.bottomRows(d_) = how_.to_unit.head(d_).asDiagonal() * v;
    for (Index c = 0; c < v.cols(); ++c) coefficients(0, c) = -coefficients.col(c).tail(d_).dot(how_.centres.head(d_));
    return slopes(coefficients, false).colwise() + at_zero_.col(target);
  }

  [[nodiscard]] Matrix correlate(const Matrix& residuals) const override {
    if (!copy_) copy_.emplace(passes_, how_, reads_);
    return copy_->correlate(residuals);
  }

 private:
  [[nodiscard]] DenseMatrix raw_columns(const Indices& chosen) const override {
    return adopt(passes_.ask<place_columns>(std::span(chosen), n_), n_, std::ssize(chosen), nullptr);
  }

  [[nodiscard]] Matrix slopes(const Matrix& coefficients, bool subtract_y) const {
    const std::vector<double> sums = passes_.gradient(span_of(coefficients), subtract_y);
    Matrix out(d_, coefficients.cols());
    for (Index c = 0; c < out.cols(); ++c) out.col(c) = centred(&sums[c * (d_ + 3) + 1], sums[c * (d_ + 3)]);
    return out;
  }

  RowPasses& passes_;
  Index& reads_;
  Matrix at_zero_;  // The gradient of each target there.
  mutable std::optional<ResidentRows> copy_;
};

}  // namespace

bool needs_screening(const RowPasses& passes) {
  const Index d = passes.rows().x.cols;
  return passes.rows().count() <= d || (passes.rows().x.is_sparse() && d > kMostSparseGram);
}

SharedFactor centred_rows(RowPasses& passes, const Moments& moments, const Vector& to_unit, Index& reads) {
  const Rows& shape = passes.rows();
  Centring how{moments.frame, to_unit, Vector(to_unit.size()), moments.offset, moments.frame.weight_scale == 1};
  for (Index j = 0; j < to_unit.size(); ++j) {
    how.centres[j] = rounded(moments.centre(j));
    const double offset = std::abs(how.centres[j]) * std::sqrt(moments.weight) * to_unit[j];
    how.is_tame = how.is_tame && moments.scale(j) == 1 && offset <= kMostOffset;
  }
  if (shape.x.cols <= kMostUnscreened || !needs_screening(passes)) {
    check_memory(3 * values_in(shape), shape);
    return host_factor(ResidentRows(passes, how, reads).columns(first_indices(to_unit.size())), shape.x.cols);
  }
  if (how.is_tame && (passes.has_team() || (shape.x.is_sparse() && values_in(shape) > kMostExpanded)))
    return std::make_shared<DistantRows>(passes, how, reads);
  return std::make_shared<ResidentRows>(passes, how, reads);
}

}  // namespace linreg::penalties

std::span<const linreg::Responder> linreg::penalty_passes() {
  static const std::vector<Responder> all = [] {
    std::vector<Responder> list{respond<penalties::place_outcomes>, respond<penalties::place_columns>};
    std::ranges::copy(fold_passes(), std::back_inserter(list));
    return list;
  }();
  return all;
}
