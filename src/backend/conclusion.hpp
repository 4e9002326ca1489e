// How a queued call fails without the host: its kernels raise a flag, and its last one then spoils the outputs and
// looks for the cause.
#pragma once

#include <linreg/queued.hpp>

#include "backend/matrix_ref.hpp"

namespace linreg {

/// In the backend's memory. `unified::BeginCall` sets it.
struct CallFlags {
  int failure;   ///< A QueuedStatus: the cause to give unless the input holds a bad value. It is 1 for an overflow.
  int is_first;  ///< Whether the caller's status was still `ok`, and so is this call's to write.

  /// Threads of one kernel may call this at once, and one of their causes stays.
  constexpr void raise(QueuedStatus cause) { failure = static_cast<int>(cause); }
};

/// A ModelView as kernels take it. The intercepts are a column, and a view that is absent has no columns.
struct ModelRef {
  MatrixView coefficients{}, intercepts{};
};

/// The end of a queued call. It does nothing unless the call has failed, and reads the input only for a first failure.
struct Conclusion {
  static constexpr int kMostOutputs = 4;

  Rows rows{};
  MatrixRef model{};  ///< As `unified::BeginCall` packed it, since the outputs may have replaced the caller's.
  MatrixView outputs[kMostOutputs]{};
  bool keeps_finite = false;  ///< Whether the finite elements of the outputs are right even so.
  const CallFlags* flags = nullptr;
  QueuedStatus* status = nullptr;

  /// The share of thread `first` among `threads`. The status is the largest that any of them returns, if that is not 0.
  LINREG_HOST_DEVICE int operator()(Index first, Index threads) const {
    if (flags->failure == 0) return 0;
    const auto each = [&](const MatrixView& view, auto visit) {
      const bool by_row = runs_along_rows(view);
      for (Index i = first; i < view.rows * view.cols; i += threads) {
        visit(by_row ? i / view.cols : i % view.rows, by_row ? i % view.cols : i / view.rows);
      }
    };
    int cause = flags->failure;
    const auto inspect = [&](const MatrixView& view, double least, QueuedStatus otherwise) {
      each(view, [&](Index i, Index j) {
        const double value = element(view, i, j);
        if (value >= least && value <= DBL_MAX) return;
        const bool is_data = otherwise != QueuedStatus::bad_model;
        if (!(is_data && rows.masked && is_left_out(element(rows.weights, i, 0)))) cause = static_cast<int>(otherwise);
      });
    };
    if (flags->is_first != 0) {
      const MatrixView packed{model.data, ElementType::f64, Memory::device, model.size(), 1, 1, 0};
      inspect(packed, -DBL_MAX, QueuedStatus::bad_model);
      inspect(rows.weights, 0, QueuedStatus::bad_weight);
      inspect(rows.y, -DBL_MAX, QueuedStatus::bad_y);
      inspect(rows.x, -DBL_MAX, QueuedStatus::bad_x);
    }
    for (const MatrixView& out : outputs) {
      each(out, [&](Index i, Index j) {
        if (!keeps_finite || !(::fabs(element(out, i, j)) <= DBL_MAX)) store(out, i, j, kUnknown);
      });
    }
    return flags->is_first != 0 ? cause : 0;
  }
};

}  // namespace linreg
