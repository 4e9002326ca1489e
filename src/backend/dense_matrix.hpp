#pragma once

#include <memory>

#include "backend/matrix_ref.hpp"

namespace linreg {

class Backend;
class Reader;

/// An f64 matrix that stays in the memory of the backend that made it, and must not outlive that backend. Copies and
/// blocks share its elements. It is column-major, or the transpose of a matrix that is.
class DenseMatrix : public MatrixRef {
 public:
  DenseMatrix() = default;
  /// Without a backend, the elements are in host memory, as those of a download are.
  DenseMatrix(const MatrixRef& elements, std::shared_ptr<void> storage, Backend* backend)
      : MatrixRef(elements), storage_(std::move(storage)), backend_(backend) {}

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const std::shared_ptr<void>& storage() const { return storage_; }
  [[nodiscard]] inline Memory memory() const;

  /// Some of its own elements, such as `a.share(a.transposed())`, with a share in their storage.
  [[nodiscard]] DenseMatrix share(const MatrixRef& part) const { return {part, storage_, backend_}; }

  /// For messages between ranks. A loaded matrix has no backend until one takes it with `Backend::hold`.
  void save(std::vector<std::byte>& to) const;
  static DenseMatrix load(Reader& from);

 private:
  std::shared_ptr<void> storage_;
  Backend* backend_ = nullptr;
};

}  // namespace linreg
