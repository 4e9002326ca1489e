#include "backend/algebra.hpp"
#include "base/archive.hpp"

namespace linreg {

void DenseMatrix::save(Bytes& to) const {
  write(to, rows);
  write(to, cols);
  write(to, empty() ? std::vector<double>() : to_vector(to_host(*this)));
}

DenseMatrix DenseMatrix::load(Reader& from) {
  const auto height = from.take<Index>();
  const auto width = from.take<Index>();
  return adopt(from.take<std::vector<double>>(), height, width, nullptr);
}

}  // namespace linreg
