#pragma once

#include "array.hpp"
#include "operations.hpp"

namespace linreg::bench {

/// The normal equations of [X 1], by the vendor's BLAS.
class NormalEquations {
 public:
  explicit NormalEquations(Data& data)
      : data_(data),
        n_(static_cast<int>(data.shape.n)),
        d_(static_cast<int>(data.shape.d)),
        ones_(data, n_, 1),
        count_(data, 1, n_),
        gram_(data, Index{d_ + 1} * (d_ + 1), 0),
        right_(data, d_ + 1, 0) {}

  void factor(bool by_syrk) {
    const Shape& shape = data_.shape;
    const Index p = d_ + 1;
    data_.machine.copy(gram_.at(p * p - 1), count_.at(), size_of(shape.type));
    data_.machine.gram(shape.type, by_syrk, shape.by_row, d_, n_, data_.x.data, gram_.at(), d_ + 1);
    multiply(data_, true, ones_.at(), 0, gram_.at(d_ * p));
    data_.machine.potrf(shape.type, d_ + 1, gram_.at());
  }

  void queue_solve() {
    multiply(data_, true, data_.y.data, 0, right_.at());
    data_.machine.gemv(data_.shape.type, true, n_, 1, data_.y.data, ones_.at(), 0, right_.at(d_));
    data_.machine.potrs(data_.shape.type, d_ + 1, gram_.at(), right_.at());
  }

  /// It waits, and fetches the solution.
  void solve() {
    queue_solve();
    (void)right_.read();
  }

  [[nodiscard]] double error() const {
    const std::vector<double> solution = right_.read();
    return data_.fit_error({{solution.begin(), solution.end() - 1}, {solution.back()}});
  }

 private:
  Data& data_;
  int n_, d_;
  Array ones_, count_, gram_, right_;
};

}  // namespace linreg::bench
