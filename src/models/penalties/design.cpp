#include "models/penalties/design.hpp"

#include "data/checks.hpp"
#include "models/penalties/centred_rows.hpp"
#include "solve/factor_rows.hpp"

namespace linreg::penalties {
namespace {

class HostFactor final : public Factor {
 public:
  HostFactor(Matrix all, Index features) : all_(std::move(all)), features_(features) {}

  [[nodiscard]] Index height() const override { return all_.rows(); }
  [[nodiscard]] Matrix columns(const Indices& chosen) const override { return all_(Eigen::all, chosen); }
  [[nodiscard]] Matrix correlate(const Matrix& residuals) const override {
    return all_.leftCols(features_).transpose().lazyProduct(residuals);
  }

 private:
  Matrix all_;
  Index features_;
};

/// One factor above another.
class StackedFactor final : public Factor {
 public:
  StackedFactor(SharedFactor top, SharedFactor bottom, Index features, Backend& host)
      : top_(std::move(top)), bottom_(std::move(bottom)), features_(features), host_(host) {}

  [[nodiscard]] Index height() const override { return top_->height() + bottom_->height(); }
  [[nodiscard]] Matrix columns(const Indices& chosen) const override {
    Matrix both(height(), chosen.size());
    both.topRows(top_->height()) = top_->columns(chosen);
    both.bottomRows(bottom_->height()) = bottom_->columns(chosen);
    return both;
  }
  [[nodiscard]] Matrix correlate(const Matrix& residuals) const override {
    return top_->correlate(residuals.topRows(top_->height())) +
           bottom_->correlate(residuals.bottomRows(bottom_->height()));
  }
  [[nodiscard]] Matrix gradients(const Matrix& v, const Matrix& residuals, Index target) const override {
    if (residuals.size() > 0) return correlate(residuals);
    return top_->gradients(v, {}, target) + bottom_->correlate(bottom_->residuals(v, target, host_));
  }
  [[nodiscard]] bool is_sparse() const override { return top_->is_sparse(); }
  [[nodiscard]] Matrix products(const Indices& chosen, Index target) const override {
    Matrix found = top_->products(chosen, target);
    Indices with_target = chosen;
    with_target.push_back(features_ + target);
    const Matrix below = bottom_->columns(with_target);
    add_product(host_, 1, ref_of(below).columns(0, found.rows()).transposed(), ref_of(below), ref_of(found));
    return found;
  }
  [[nodiscard]] bool is_screened() const override { return top_->is_screened(); }

 private:
  SharedFactor top_, bottom_;
  Index features_;
  Backend& host_;
};

/// A column that varies by less than this share of its centre differs from a constant by its rounding alone.
constexpr double kLeastVariation = 2 * kRoundoff;

/// Finishes units whose spreads are as they were measured.
Design with_units(Units units) {
  Vector lengths(units.spreads.size());
  for (Index j = 0; j < lengths.size(); ++j) {
    if (units.spreads[j] <= kLeastVariation * std::abs(units.centres[j].high)) units.spreads[j] = 0;
    lengths[j] = units.spreads[j] > 0 ? 1 : 0;
  }
  return {std::move(units), std::move(lengths), {}, {}, {}, {}};
}

/// 1 / values, and 0 for a constant column.
Vector inverses(const Design& design, const Vector& values) {
  return (design.lengths.array() > 0).select(values.cwiseInverse(), 0.0);
}

/// Adds a part's rows to the Gram matrix of the whole, about the whole's centres.
void add_part(const Design& part, Design& whole) {
  const Index d = whole.features();
  const Index k = whole.targets();
  const Vector to_whole = std::sqrt(part.units.weight / whole.units.weight) * inverses(whole, whole.units.spreads);
  const Vector scales = part.units.spreads.cwiseProduct(to_whole);
  Vector gaps(d + k);
  for (Index j = 0; j < d + k; ++j) gaps[j] = rounded(part.units.centres[j] - whole.units.centres[j]) * to_whole[j];
  for (Index j = 0; j < d + k; ++j) {
    const auto from = j < d ? part.gram.col(j) : part.cross.col(j - d);
    (j < d ? whole.gram.col(j) : whole.cross.col(j - d)) +=
        scales[j] * scales.head(d).cwiseProduct(from) + gaps[j] * gaps.head(d);
  }
}

}  // namespace

void add_product(Backend& host, double sign, const MatrixRef& a, const MatrixRef& b, const MatrixRef& c) {
  if (!a.empty() && !b.empty()) host.gemm(sign, a, b, 1, c);
}

SharedFactor host_factor(Matrix all, Index features) { return std::make_shared<HostFactor>(std::move(all), features); }

Matrix Factor::residuals(const Matrix& v, Index target, Backend& host) const {
  constexpr Index kValuesAtOnce = Index{1} << 21;
  Matrix r = -columns({v.rows() + target}).replicate(1, v.cols());
  Indices used;
  for (Index j = 0; j < v.rows(); ++j) {
    if (!v.row(j).isZero(0)) used.push_back(j);
    if (used.empty() || (std::ssize(used) * height() < kValuesAtOnce && j + 1 < v.rows())) continue;
    add_product(host, 1, ref_of(columns(used)), ref_of(Matrix(v(used, Eigen::all))), ref_of(r));
    used.clear();
  }
  return r;
}

Design design_of(const Moments& moments) {
  const Index d = moments.features;
  const Index k = moments.targets();
  Units units{d, moments.weight / moments.frame.weight_scale, {}, Vector(d + k)};
  for (Index j = 0; j < d + k; ++j) {
    units.centres.push_back(times_two_to(moments.centre(j), -moments.exponent(j)));
    units.spreads[j] = moments.norm[j] / std::sqrt(moments.weight) / moments.scale(j);
  }
  Design design = with_units(std::move(units));
  if (!moments.sums.has_gram()) return design;
  const Vector to_unit = inverses(design, moments.norm);
  Backend& backend = moments.sums.backend();
  const DenseMatrix gram = backend.allocate(d, d);
  const Selected unit_columns(backend, Vector(to_unit.head(d)));
  moments.sums.centre(unit_columns, unit_columns, 0, gram);
  design.gram = to_host(gram);
  design.gram.diagonal() = design.lengths.head(d);
  design.cross = to_unit.head(d).asDiagonal() * moments.cross * to_unit.tail(k).asDiagonal();
  return design;
}

Design design_of(RowPasses& passes, bool intercept, Index& reads) {
  const Rows& rows = passes.rows();
  const Index d = rows.x.cols;
  const bool is_tall = !needs_screening(passes);
  check_memory(4 * static_cast<double>((is_tall ? d : 0) + rows.y.cols) * static_cast<double>(d), rows);
  Moments moments = measure(passes, intercept, is_tall ? Detail::gram : Detail::columns);
  Design design = design_of(moments);
  const Vector to_unit = inverses(design, moments.norm);
  moments.sums = {};
  design.find_factor = [&passes, &reads, moments = std::move(moments), to_unit, units = design.units] {
    const Rows& shape = passes.rows();
    // With many targets, the rows are smaller than their triangular factor and its workspace.
    if (needs_screening(passes) || shape.count() <= 4 * shape.columns())
      return centred_rows(passes, moments, to_unit, reads);
    check_memory(6 * std::pow(shape.columns(), 2), shape);
    return factor_in(units, factor_rows(passes).held_by(passes.host()));
  };
  if (!is_tall) design.factor = design.find_factor();
  return design;
}

Design design_of(const RowFactor& rows, Index features, bool intercept, Backend& host) {
  const double weight = rounded(rows.weight);
  const Index m = rows.columns();
  Design design = with_units({features, weight, rows.mean, Vector::Map(rows.norms.data(), m) / std::sqrt(weight)});
  const Matrix all = map_of(rows.r) * inverses(design, Vector::Map(rows.norms.data(), m)).asDiagonal();
  const DenseMatrix a = lend(host, all.topLeftCorner(features, features));
  design.gram = map_of(gram_of(a));
  design.cross = map_of(product(transposed(a), ref_of(all.topRightCorner(features, m - features))));
  if (!intercept) design = pooled(&design, nullptr, false);
  design.find_factor = [&rows, units = design.units] { return factor_in(units, rows); };
  return design;
}

// The pairwise update of Chan, Golub and LeVeque (1979). Nothing is subtracted, so nothing cancels.
Design pooled(const Design* first, const Design* second, bool intercept) {
  if (first == nullptr) std::swap(first, second);
  const Units& a = first->units;
  const Units& b = second != nullptr ? second->units : a;
  const double weight = a.weight + (second != nullptr ? b.weight : 0);
  const double share_of_a = a.weight / weight;
  const double share_of_b = second != nullptr ? b.weight / weight : 0;
  Units units{a.features, weight, DoubleDoubles(a.centres.size()), Vector(a.spreads.size())};
  for (Index j = 0; j < units.spreads.size(); ++j) {
    if (intercept) {  // From the heavier part's, which moves least.
      const DoubleDouble gap = b.centres[j] - a.centres[j];
      units.centres[j] = share_of_a >= share_of_b ? a.centres[j] + gap * share_of_b : b.centres[j] - gap * share_of_a;
    }
    const auto spread = [&](const Units& part, double share) {
      return std::sqrt(share) * std::hypot(part.spreads[j], rounded(part.centres[j] - units.centres[j]));
    };
    units.spreads[j] = std::hypot(spread(a, share_of_a), spread(b, share_of_b));
  }
  Design whole = with_units(std::move(units));
  whole.gram.setZero(a.features, a.features);
  whole.cross.setZero(a.features, a.targets());
  for (const Design* part : {first, second}) {
    if (part != nullptr) add_part(*part, whole);
  }
  return whole;
}

SharedFactor factor_in(const Units& units, const RowFactor& rows) {
  const Index m = rows.columns();
  Matrix all = Matrix::Zero(m + 1, m);
  for (Index j = 0; j < m; ++j) {
    if (units.spreads[j] == 0) continue;
    all.col(j).head(m) = map_of(rows.r).col(j) / (std::sqrt(rounded(rows.weight)) * units.spreads[j]);
    all(m, j) = rounded(rows.mean[j] - units.centres[j]) / units.spreads[j];
  }
  return host_factor(std::move(all), units.features);
}

Design stacked(Design& base, const Matrix& rows, const Matrix& targets, Backend& host) {
  const Index d = base.features();
  Design design{base.units, base.lengths, {}, {}, {}, {}};
  Matrix below(rows.rows(), d + targets.cols());
  below.leftCols(d) = rows;
  below.rightCols(base.targets()) = targets;
  design.lengths = (base.lengths.cwiseAbs2() + below.colwise().squaredNorm().transpose()).cwiseSqrt();
  if (!design.lengths.allFinite())
    fail(ErrorCode::overflow, "the penalty or the equalities are too large beside a column of X for f64: rescale it");
  if (!base.factor) {
    const MatrixRef turned = ref_of(below).columns(0, d).transposed();
    add_product(host, 1, turned, turned.transposed(), ref_of(design.gram = base.gram));
    add_product(host, 1, turned, ref_of(below).columns(d, base.targets()), ref_of(design.cross = base.cross));
  }
  design.find_factor = [&base, &host, bottom = host_factor(std::move(below), d)] {
    if (!base.factor) base.factor = base.find_factor();
    return std::make_shared<StackedFactor>(base.factor, bottom, base.features(), host);
  };
  if (base.factor) design.factor = design.find_factor();
  return design;
}

}  // namespace linreg::penalties
