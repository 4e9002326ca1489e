// A tally stands for these rows of Z = [1 X Y]: (1, mean) with the whole weight, and (0, R) with weight 1.
#include "base/errors.hpp"
#include "cpu/backend.hpp"
#include "cpu/factorizations.hpp"
#include "data/streaming_qr.hpp"

namespace linreg {

FactorPasses::FactorPasses(const StreamingQr& tally, Index features, int threads, Passes* real)
    : tally_(tally),
      threads_(threads),
      real_(real),
      shape_(real != nullptr ? real->rows()
                             : Rows::of_shape(1 + tally.columns(), features, tally.columns() - features,
                                              tally.input_was_f32 ? ElementType::f32 : ElementType::f64)),
      backend_(cpu::make_backend(threads)) {
  if (tally.empty()) fail(ErrorCode::invalid_data, "there are no rows of positive weight");
}

std::vector<double> FactorPasses::sample(std::span<const Index> chosen) {
  std::vector<double> values(chosen.size(), 1.0);
  for (const DoubleDouble mean : tally_.mean) values.insert(values.end(), chosen.size(), rounded(mean));
  return values;
}

std::vector<double> FactorPasses::gram(const GramRequest& request) {
  const Frame& frame = request.frame;
  const Index m = shape_.columns();
  Matrix z = Matrix::Zero(m, m);
  z(0, 0) = std::sqrt(rounded(tally_.weight) * frame.weight_scale);
  for (Index j = 1; j < m; ++j) {
    z(0, j) = z(0, 0) * rounded(tally_.mean[j - 1] * frame.scale[j] - DoubleDouble{frame.shift[j]});
    z.col(j).tail(m - 1) = tally_.r().col(j - 1) * (frame.scale[j] * std::sqrt(frame.weight_scale));
  }
  auto leading = z.leftCols(request.leading);
  if (!request.whitener.empty()) {
    const auto r = RowMatrix::Map(request.whitener.data(), request.leading, request.leading);
    cpu::trsm(view_of_dense(leading), view_of_dense(r), cpu::Part::all, threads_);
  }
  std::vector<double> answer((request.leading + 1) * m);
  auto sums = Matrix::Map(answer.data(), m, request.leading + 1);
  cpu::gemm(1, view_of_dense(z.transpose()), view_of_dense(leading), view_of_dense(sums.leftCols(request.leading)),
            cpu::Part::triangle, threads_);
  sums.rightCols(1) = z.colwise().squaredNorm().transpose();
  return answer;
}

std::vector<DoubleDouble> FactorPasses::exact_gradient(const Frame& frame, const Combinations& residuals) {
  if (real_ != nullptr) return real_->exact_gradient(frame, residuals);
  Combinations centred = residuals;
  for (std::size_t term = 0; term < centred.columns.size(); ++term) {
    if (centred.columns[term] == 0) centred.coefficients[term] = {};
  }
  const Index m = tally_.columns();
  const double one = 1;
  const Rows rows{row_major(tally_.triangle.data(), m, m), {}, strided(&one, m, 1, 0, 0)};
  std::vector<DoubleDouble> sums = backend_->exact_gradient(rows, frame, centred);

  const auto mean = [&](Index j) { return j == 0 ? DoubleDouble{1} : tally_.mean[j - 1] * frame.scale[j]; };
  for (Index c = 0; c < residuals.count(); ++c) {
    DoubleDouble r;
    for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term) {
      r += mean(residuals.columns[term]) * residuals.coefficients[term];
    }
    r = r * (tally_.weight * frame.weight_scale);
    for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term) {
      sums[term] = residuals.columns[term] == 0 ? r : sums[term] + mean(residuals.columns[term]) * r;
    }
  }
  return sums;
}

/// The root mean square stands for the largest value.
std::vector<double> FactorPasses::scan() {
  std::vector<double> largest{rounded(tally_.weight)};
  for (Index j = 0; j < tally_.columns(); ++j) {
    largest.push_back(std::hypot(rounded(tally_.mean[j]), tally_.r().col(j).stableNorm() / std::sqrt(largest[0])));
  }
  return largest;
}

}  // namespace linreg
