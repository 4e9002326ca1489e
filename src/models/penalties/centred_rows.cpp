#include "models/penalties/centred_rows.hpp"

#include "data/checks.hpp"
#include "data/sparse_rows.hpp"
#include "models/penalties/penalties.hpp"
#include "models/penalties/sparse_columns.hpp"
#include "models/ridge/folds.hpp"

namespace linreg::penalties {
namespace {

/// Up to this many columns, screening would leave few out.
constexpr Index kMostUnscreened = 512;
/// Past this many columns, a sparse X has a Gram matrix that dwarfs it.
constexpr Index kMostSparseGram = 4096;
/// A product with a column that is not centred errs by the roundoff times its centre over its spread. Up to this ratio,
/// that is no more than the noise that the solvers allow for.
constexpr double kMostOffset = 1e3;

double values_in(const Rows& rows) { return static_cast<double>(rows.count()) * static_cast<double>(rows.columns()); }

// The first two passes give some columns of all `n` rows, column after column. Rows that are not here are zero.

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

/// Of X.
std::vector<double> place_columns(LocalPasses& local, std::span<const Index> chosen, Index n) {
  const MatrixView& x = local.rows().x;
  if (x.rows == 0) return {};
  std::vector<double> all(n * chosen.size());
  auto here = Matrix::Map(all.data(), n, std::ssize(chosen)).middleRows(local.first_row(), x.rows);
  if (x.is_sparse()) {
    const RowsCopy some = with_sparse_columns(local, chosen);
    const DenseMatrix out = local.backend().allocate(x.rows, here.cols());
    local.backend().open_sparse(some.x)->expand({}, 0, out);
    here = map_of(fetch(out));
  } else {
    here = download(local, {x.data, x.type, x.memory, x.cols, x.rows, x.col_stride, x.row_stride}, chosen).transpose();
  }
  return all;
}

/// LocalPasses::gram, for some columns of a sparse X.
DenseMatrix sum_columns(LocalPasses& local, std::span<const Index> chosen, const GramRequest& request) {
  if (local.rows().count() == 0) return {};
  const RowsCopy some = with_sparse_columns(local, chosen);
  return LocalPasses(local, some).gram(request);
}

/// LocalPasses::gradient at zero, for other `targets`, which have the `n` rows of all ranks.
std::vector<double> gradient_for(LocalPasses& local, std::span<const double> targets, Index n) {
  const Range here{local.first_row(), local.rows().count()};
  if (here.count == 0) return {};
  Backend& backend = local.backend();
  const DenseMatrix y =
      upload(backend, Matrix::Map(targets.data(), n, std::ssize(targets) / n).middleRows(here.first, here.count));
  const DenseMatrix zero = zeros(backend, local.rows().predictors(), y.cols);
  DenseMatrix sums;
  const auto add = [&](Rows some, Index first) {
    some.y = static_cast<MatrixView>(y.block(first, 0, some.count(), y.cols).view(backend.memory()));
    merge_answers(sums,
                  some.x.is_sparse() ? local.sparse()->matrix().gradient(some, zero) : backend.gradient(some, zero));
  };
  local.sparse() != nullptr ? add(local.rows(), 0) : local.for_each_block(here, add);
  return to_vector(map_of(fetch(sums)));
}

/// What a factor needs of the moments.
struct Centring {
  Frame frame;
  Vector to_unit, centres, offsets;
  bool intercept;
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
    DenseMatrix raw = backend_.allocate(n_, std::ssize(chosen));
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

/// An X that is sparse, or spread over ranks. It is never copied.
class DistantRows final : public CentredRows {
 public:
  DistantRows(RowPasses& passes, const Centring& how) : CentredRows(passes, how), passes_(passes) {}

  [[nodiscard]] Matrix correlate(const Matrix& residuals) const override {
    Matrix targets = Matrix::Zero(n_, residuals.cols());
    targets(kept_, Eigen::all) = (-roots_.cwiseInverse()).asDiagonal() * residuals;
    passes_.count_reads(1);
    return slopes_in(passes_.ask<gradient_for>(span_of(std::as_const(targets)), n_));
  }

  [[nodiscard]] Matrix gradients(const Matrix& v, const Matrix& residuals, Index target) const override {
    if (residuals.size() > 0) return correlate(residuals);
    Matrix coefficients(1 + d_, v.cols());
    coefficients.bottomRows(d_) = how_.to_unit.head(d_).asDiagonal() * v;
    for (Index c = 0; c < v.cols(); ++c) coefficients(0, c) = -coefficients.col(c).tail(d_).dot(how_.centres.head(d_));
    if (std::exchange(last_target_, target) != target) at_zero_ = correlate(-columns({d_ + target}));
    return slopes_in(passes_.gradient(span_of(coefficients), false)).colwise() + at_zero_;
  }

  [[nodiscard]] bool is_sparse() const override { return passes_.rows().x.is_sparse(); }

  [[nodiscard]] std::optional<Index> entries_on_host() const override {
    const bool is_here = is_sparse() && !passes_.has_team() && passes_.device() == DeviceKind::cpu;
    if (!is_here || height() > std::numeric_limits<std::int32_t>::max()) return std::nullopt;
    return passes_.local().sparse()->matrix().entries();
  }

  [[nodiscard]] const UnitColumns* unit_columns() const override {
    if (!unit_columns_) {
      passes_.count_reads(2);
      unit_columns_.emplace(passes_.local().sparse()->matrix().by_rows(), kept_, roots_, how_.centres.head(d_),
                            how_.to_unit.head(d_));
    }
    return &*unit_columns_;
  }

  [[nodiscard]] Matrix products(const Indices& chosen, Index target) const override {
    const Index count = std::ssize(chosen);
    Indices all = chosen;
    for (Index t = 0; t < y_.cols(); ++t) all.push_back(d_ + t);
    GramRequest request{Frame(1 + std::ssize(all)), 1 + count};
    request.frame.checked = true;
    for (Index c = 0; c < std::ssize(all); ++c) request.frame.shift[1 + c] = how_.frame.shift[1 + all[c]];
    passes_.count_reads(1);
    const GramSums sums(passes_.ask<sum_columns>(std::span(chosen), request), how_.intercept);
    Indices places = first_indices(count);
    places.push_back(count + target);
    Backend& backend = sums.backend();
    const DenseMatrix found = backend.allocate(count, count + 1);
    sums.centre(Selected(backend, Vector(how_.to_unit(chosen))),
                Selected(backend, places, how_.to_unit(pick(all, places))), 0, found);
    return to_host(found);
  }

 private:
  [[nodiscard]] DenseMatrix raw_columns(const Indices& chosen) const override {
    return adopt(passes_.ask<place_columns>(std::span(chosen), n_), n_, std::ssize(chosen), nullptr);
  }

  /// From the answer of a gradient pass.
  [[nodiscard]] Matrix slopes_in(const std::vector<double>& sums) const {
    Matrix out(d_, std::ssize(sums) / (d_ + 3));
    for (Index c = 0; c < out.cols(); ++c) out.col(c) = centred(&sums[c * (d_ + 3) + 1], sums[c * (d_ + 3)]);
    return out;
  }

  RowPasses& passes_;
  mutable std::optional<UnitColumns> unit_columns_;
  mutable Index last_target_ = -1;
  mutable Vector at_zero_;  // The gradient of that target there.
};

}  // namespace

bool is_plain(const MatrixView& view, const Backend& backend) {
  return view.data != nullptr && view.type == ElementType::f64 && view.memory == backend.memory() &&
         ((view.row_stride == 1 && view.col_stride >= view.rows) ||
          (view.col_stride == 1 && view.row_stride >= view.cols));
}

Matrix download(const LocalPasses& local, const MatrixView& view, std::span<const Index> rows) {
  Backend& owner = local.lease().owner_of(view.memory);
  const DenseMatrix values = owner.allocate(std::ssize(rows), view.cols);
  owner.sample(view, rows, values);
  return to_host(values);
}

bool needs_screening(const RowPasses& passes) {
  const Index d = passes.rows().x.cols;
  return passes.rows().count() <= d || (passes.rows().x.is_sparse() && d > kMostSparseGram);
}

SharedFactor centred_rows(RowPasses& passes, const Moments& moments, const Vector& to_unit, Index& reads) {
  const Rows& shape = passes.rows();
  Centring how{moments.frame,  to_unit,           Vector(to_unit.size()),
               moments.offset, moments.intercept, moments.frame.weight_scale == 1};
  for (Index j = 0; j < to_unit.size(); ++j) {
    how.centres[j] = rounded(moments.centre(j));
    const double offset = std::abs(how.centres[j]) * std::sqrt(moments.weight) * to_unit[j];
    how.is_tame = how.is_tame && moments.scale(j) == 1 && offset <= kMostOffset;
  }
  if (shape.x.cols <= kMostUnscreened || !needs_screening(passes)) {
    check_memory(3 * values_in(shape), shape);
    return host_factor(ResidentRows(passes, how, reads).columns(first_indices(to_unit.size())), shape.x.cols);
  }
  if (how.is_tame && (passes.has_team() || shape.x.is_sparse())) return std::make_shared<DistantRows>(passes, how);
  return std::make_shared<ResidentRows>(passes, how, reads);
}

}  // namespace linreg::penalties

std::span<const linreg::Responder> linreg::penalty_passes() {
  static const std::vector<Responder> all = [] {
    std::vector<Responder> list{respond<penalties::place_outcomes>, respond<penalties::place_columns>,
                                respond<penalties::sum_columns>, respond<penalties::gradient_for>};
    std::ranges::copy(fold_passes(), std::back_inserter(list));
    return list;
  }();
  return all;
}
