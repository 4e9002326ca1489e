#include "data/row_factor.hpp"

#include "backend/accuracy.hpp"

namespace linreg {

void RowFactor::merge(const RowFactor& other) {
  if (other.empty()) return;
  check_totals(weight.high + other.weight.high,
               (empty() ? 0 : size(std::ranges::max(norms))) + other.size(std::ranges::max(other.norms)));
  if (empty()) {
    *this = other;
    return;
  }
  Backend& backend = r.backend();
  const Index m = columns();
  const Vector mine = Vector::Map(norms.data(), m);
  const Vector theirs = Vector::Map(other.norms.data(), m);
  const Vector larger = mine.cwiseMax(theirs);
  RowTotals pooled = *this;
  Vector gap(m);
  pooled.pool(other, gap);
  const Vector sizes = larger.cwiseMax(gap.cwiseAbs());
  const bool faster = backend.memory() == Memory::device || m >= kLeastOrderForReflections;
  if (!faster || !are_balanced(mine, theirs) || !are_balanced(larger, sizes)) {
    StreamingQr both = to_streaming_qr(*this);
    both.merge_by_rotations(to_streaming_qr(other));
    *this = to_row_factor(both, backend);
    return;
  }
  r = qr_of_stacked(backend, {r, other.r, lend(backend, gap).transposed()}, sizes);
  static_cast<RowTotals&>(*this) = std::move(pooled);
  for (Index j = 0; j < m; ++j) norms[j] = std::hypot(mine[j], theirs[j], gap[j]);
}

RowFactor RowFactor::held_by(Backend& backend) const { return {*this, backend.hold(r), norms}; }

RowFactor to_row_factor(const StreamingQr& rows, Backend& backend) {
  Matrix r = Matrix::Zero(rows.height(), rows.columns());
  // Strips of rows stay in the cache while they are transposed.
  constexpr Index kTurnedRows = 16;
  for (Index top = 0; top < r.rows(); top += kTurnedRows) {
    const Index height = std::min(kTurnedRows, r.rows() - top);
    r.block(top, top, height, r.cols() - top) = rows.r().block(top, top, height, r.cols() - top);
  }
  std::vector<double> norms;
  for (const auto& column : r.colwise()) {
    const double plain = column.norm();
    norms.push_back(is_within(plain, kMagnitudeRange) ? plain : column.stableNorm());
  }
  return {rows, upload(backend, std::move(r)), std::move(norms)};
}

StreamingQr to_streaming_qr(const RowFactor& rows) {
  StreamingQr stream(rows.columns(), rows.r.rows);
  static_cast<RowTotals&>(stream) = rows;
  RowMatrix::Map(stream.triangle.data(), rows.r.rows, rows.columns()) = map_of(fetch(rows.r));
  return stream;
}

}  // namespace linreg
