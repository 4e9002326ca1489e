#pragma once

#include <initializer_list>

#include "backend/conclusion.hpp"
#include "data/lease.hpp"

namespace linreg {

/// Throws Error if the options have a team. The message offers the `waiting` call instead.
void check_no_team(const Options& options, const char* waiting);
/// Checks the views of a model, or of its gradient, which is then `written`. `name` completes "the coefficients of".
ModelRef checked_model(const ModelView& model, Index features, Index targets, const char* name, bool written);
/// A view of so many values, as one column. If there is none, it has no columns.
MatrixView checked_values(const std::optional<MatrixView>& view, Index count, const char* name, const char* owner,
                          bool written);

/// The hardware for a call that must not wait. Between `begin` and `conclude` it may queue whatever neither returns
/// values to the host nor uploads any. Matrices that it allocates may go as soon as their last work is queued.
class QueuedCall {
 public:
  struct NamedView {
    const char* name;
    MatrixView view;
  };

  /// `views` are all that the call touches, X first. Throws Error unless they lie where the Device computes.
  QueuedCall(const Device& device, std::initializer_list<NamedView> views, QueuedStatus* status);

  [[nodiscard]] Backend& backend() const { return lease_.backend(); }
  [[nodiscard]] const Lease& lease() const { return lease_; }
  /// For the call's kernels to raise.
  [[nodiscard]] CallFlags* flags() const { return flags_; }

  /// Returns the model with a packed column for each target, the intercept first.
  DenseMatrix begin(const ModelRef& model = {}, Index features = 0, Index targets = 1);
  /// It supplies the flags and the status.
  void conclude(Conclusion conclusion);

 private:
  Lease lease_;
  QueuedStatus* status_;
  DenseMatrix flag_storage_;
  CallFlags* flags_ = nullptr;
};

}  // namespace linreg
