#pragma once

#include <linreg/queued.hpp>

#include <memory>

namespace linreg {

/// The part of a fit that does not depend on y, kept for any number of new targets on the same X.
///
/// It BORROWS X, the weights, the mask and the team: they must outlive it and its copies, and must not change.
/// A change is not noticed, and gives wrong results. It owns O(d min(n, d)) values, where it computes. Copies share
/// them, and threads may share a Factorization that has no team.
class LINREG_API Factorization {
 public:
  /// Costs about one `fit`, and throws what that would for X, the weights and the options. `Device::automatic` means
  /// the side on which X lies. With a team, this and `solve` are collective.
  explicit Factorization(const MatrixView& x, const Options& options = {});
  Factorization(const Factorization&) = default;
  Factorization& operator=(const Factorization&) = default;
  ~Factorization() = default;

  /// What `fit` gives for y, which is n x k for any k, under the same accuracy contract and rank rule.
  ///
  /// Well-conditioned data is read once, for 2 n d k flops; harder data takes more passes, which `Result::passes`
  /// counts. Throws Error for a mismatched shape, a value that is not finite, or a failed device.
  [[nodiscard]] Result solve(const MatrixView& y) const;

  /// As `solve`, as a call of queued.hpp. If it fails, all of `out` is NaN.
  ///
  /// On a GPU, it queues the most steps of refinement that this X can need, and a target skips the passes of those that
  /// it does not. Where the estimate of its error still misses the contract, the status is `inaccurate`. The
  /// Factorization must outlive the queued work, and any graph of it.
  void queued_solve(const MatrixView& y, const ModelOutput& out, QueuedStatus* status) const;

  /// The shape of X. With a team, the rows are this rank's.
  [[nodiscard]] Index rows() const;
  [[nodiscard]] Index features() const;
  /// As in Result.
  [[nodiscard]] Index rank() const;
  [[nodiscard]] double condition() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace linreg
