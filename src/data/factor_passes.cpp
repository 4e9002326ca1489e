// A factor stands for these rows of Z = [1 X Y]: (1, mean) with the whole weight, and (0, R) with weight 1.
#include "data/factor_passes.hpp"

#include "base/errors.hpp"

namespace linreg {
namespace {

/// The host multiplies so many columns of the factor at a time.
constexpr Index kStrip = 96;

}  // namespace

FactorPasses::FactorPasses(RowFactor factor, Index features, Backend& host, Passes* real)
    : factor_(std::move(factor)),
      host_(host),
      real_(real),
      shape_(real != nullptr ? real->rows()
                             : Rows::of_shape(1 + factor_.columns(), features, factor_.columns() - features)) {
  if (factor_.empty()) fail(ErrorCode::invalid_data, "there are no rows of positive weight");
}

DenseMatrix FactorPasses::typical_row() {
  Matrix shift(1 + factor_.columns(), 1);
  shift << 0, rounded(factor_.mean);
  return upload(backend(), std::move(shift));
}

Passes& FactorPasses::real() const {
  if (real_ == nullptr) fail(ErrorCode::invalid_argument, "this needs the rows, and only their sums are left");
  return *real_;
}

DenseMatrix FactorPasses::gram(const GramRequest& request) {
  Backend& on = backend();
  const Frame& frame = request.frame;
  const Index m = shape_.columns();
  const DenseMatrix shift =
      request.shift.empty() ? lend(host_, Vector::Map(frame.shift.data(), m)) : fetch(request.shift);
  Vector first_row(m);
  first_row[0] = std::sqrt(rounded(factor_.weight) * frame.weight_scale);
  for (Index j = 1; j < m; ++j)
    first_row[j] = first_row[0] * rounded(factor_.mean[j - 1] * frame.scale[j] - DoubleDouble{shift[j]});

  const DenseMatrix z = zeros(on, 1 + factor_.r.rows, m);
  const Vector scales = Vector::Map(&frame.scale[1], m - 1) * std::sqrt(frame.weight_scale);
  on.run(unified::Gather{lend(on, first_row).transposed(), z.block(0, 0, 1, m)});
  on.run(unified::Gather{factor_.r, z.block(1, 1, z.rows - 1, m - 1), {}, Selected(on, scales)});
  return gram_of_rows(z, request);
}

DenseMatrix gram_of_rows(const DenseMatrix& z, const GramRequest& request) {
  Backend& on = z.backend();
  const Index m = z.cols;
  const Index leading = request.leading;
  if (!request.whitener.empty()) on.trsm(z.columns(0, leading), request.whitener);

  DenseMatrix sums = on.allocate(m, leading + 1);
  if (on.memory() == Memory::device || leading <= kStrip) {
    on.syrk(z.columns(0, leading), sums.block(0, 0, leading, leading));
  } else {
    // Z is upper triangular, so a strip of its columns meets the later ones in its first rows alone.
    for (Index left = 0; left < leading; left += kStrip) {
      const Index end = std::min(leading, left + kStrip);
      on.run(unified::Fill{sums.block(0, left, left, end - left), 0, 0});
      on.gemm(1, z.block(0, left, end, leading - left).transposed(), z.block(0, left, end, end - left), 0,
              sums.block(left, left, leading - left, end - left));
    }
  }
  if (leading < m) {
    on.gemm(1, z.columns(leading, m - leading).transposed(), z.columns(0, leading), 0,
            sums.block(leading, 0, m - leading, leading));
  }
  on.run(unified::ColumnSquares{z, sums.col(leading)});
  return sums;
}

DoubleDoubles FactorPasses::exact_gradient(const Frame& frame, const Combinations& residuals) {
  if (real_ != nullptr) return real_->exact_gradient(frame, residuals);
  Combinations centred = residuals;
  for (std::size_t term = 0; term < centred.columns.size(); ++term) {
    if (centred.columns[term] == 0) centred.coefficients[term] = {};
  }
  Backend& on = backend();
  const DenseMatrix ones = upload(on, Matrix::Ones(factor_.r.rows, 1));  // As weights, which the frame scales.
  const Rows rows{factor_.r.view(on.memory()), {}, ones.view(on.memory())};
  DoubleDoubles sums = to_double_doubles(on.exact_gradient(rows, frame, centred));

  const auto mean = [&](Index j) { return j == 0 ? DoubleDouble{1} : factor_.mean[j - 1] * frame.scale[j]; };
  for (Index c = 0; c < residuals.count(); ++c) {
    DoubleDouble r;
    for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term) {
      r += mean(residuals.columns[term]) * residuals.coefficients[term];
    }
    r = r * (factor_.weight * frame.weight_scale);
    for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term) {
      sums[term] = residuals.columns[term] == 0 ? r : sums[term] + mean(residuals.columns[term]) * r;
    }
  }
  return sums;
}

/// The root mean square stands for the largest value.
std::vector<double> FactorPasses::scan() {
  std::vector<double> largest{rounded(factor_.weight)};
  for (Index j = 0; j < factor_.columns(); ++j) {
    largest.push_back(std::hypot(rounded(factor_.mean[j]), factor_.norms[j] / std::sqrt(largest[0])));
  }
  return largest;
}

}  // namespace linreg
