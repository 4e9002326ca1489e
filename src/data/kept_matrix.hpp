#pragma once

#include "backend/unified_kernel.hpp"
#include "data/lease.hpp"

namespace linreg {

/// A column-major copy of a matrix that outlives the call that made it. Later calls on the same hardware can read it.
class KeptMatrix {
 public:
  KeptMatrix() = default;
  /// The copy is queued on the lease's backend.
  KeptMatrix(const Lease& lease, const DenseMatrix& values) : elements_{nullptr, values.rows, values.cols} {
    if (values.empty()) return;
    Backend& backend = lease.backend();
    storage_ = lease.kind() == DeviceKind::cpu ? backend.allocate(values.rows, values.cols).storage()
                                               : lease.gpu().allocate_for_caller(values.size() * Index{sizeof(double)});
    elements_ = column_major_ref(static_cast<double*>(storage_.get()), values.rows, values.cols);
    backend.run(unified::Gather{backend.hold(values), elements_});
  }

  [[nodiscard]] const MatrixRef& elements() const { return elements_; }
  [[nodiscard]] DenseMatrix on(Backend& backend) const { return {elements_, storage_, &backend}; }

 private:
  MatrixRef elements_;
  std::shared_ptr<void> storage_;
};

}  // namespace linreg
