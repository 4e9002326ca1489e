#pragma once

#include <linreg/constrained.hpp>
#include <linreg/lasso.hpp>
#include <linreg/ridge.hpp>
#include <linreg/summary.hpp>

#include <memory>
#include <span>

namespace linreg {

/// Rows that can be read only once. It keeps their count, their means and a triangular factor, in O((d + k)^2)
/// memory, and its fits are as accurate as QR's. A call that throws leaves it as it was.
///
/// Const calls are safe from several threads.
class LINREG_API Accumulator {
 public:
  explicit Accumulator(Index features, Index targets = 1);
  Accumulator(const Accumulator& other);
  Accumulator& operator=(const Accumulator& other);
  ~Accumulator();

  /// Takes any number of rows, none included. One row costs O((d + k)^2), and a long chunk about as much as a fit.
  /// Throws Error as `fit` does, except that all weights may be zero.
  void add(const MatrixView& x, const MatrixView& y, const std::optional<MatrixView>& weights = {},
           const Device& device = {}, const std::optional<Mask>& mask = {});
  /// Takes all rows of another of the same shape. Those that both have from `merge_across` count once.
  void merge(const Accumulator& other);
  /// Collective: afterwards, every rank's holds the rows of all. It may be repeated, and each row still counts once.
  /// This and `merge` throw Error if accumulators that once shared rows have decayed or merged differently since.
  void merge_across(Team& team);
  /// Multiplies the weight of every row so far by `factor`, from 0 to 1. Unlike a weight, it does not say that the
  /// rows are less precise, and `summarize` allows for that. From the first decay on, the accumulator keeps two more
  /// factors, and a row takes about three times as long to add.
  void decay(double factor);
  void reset();

  /// What `fit` gives on all rows so far, in O(d^3) on the host. `options` must have no weights or mask. With a
  /// team, the call is collective, over the rows of every rank's accumulator, and changes none of them.
  [[nodiscard]] Result solve(const Options& options = {}) const;
  /// Likewise `summarize`, with classical errors.
  [[nodiscard]] Summary summarize(const Options& options = {}, const SummaryOptions& summary = {}) const;
  /// Likewise `fit_ridge`, on the rows of all these, by generalized validation, or by k-fold with each as one fold.
  /// It takes no team.
  [[nodiscard]] static RidgeResult fit_ridge(std::span<const Accumulator> folds, const Options& options = {},
                                             const RidgeOptions& ridge = {});
  /// Likewise `fit_constrained`, and `fit_lasso` with no folds. Each takes a team as `solve` does.
  [[nodiscard]] ConstrainedResult fit_constrained(const Options& options, const Constraints& constraints) const;
  [[nodiscard]] LassoResult fit_lasso(const Options& options = {}, const LassoOptions& lasso = {}) const;
  /// `fit_lasso` on the rows of all these, with each as one fold. It takes no team.
  [[nodiscard]] static LassoResult fit_lasso(std::span<const Accumulator> folds, const Options& options,
                                             const LassoOptions& lasso);

  [[nodiscard]] Index features() const;
  [[nodiscard]] Index targets() const;
  /// The number of rows of positive weight, and the sum of their weights.
  [[nodiscard]] Index rows() const;
  [[nodiscard]] double weight() const;

  /// A checkpoint, which any machine and any later version can load with no bit lost. The same version and device go on
  /// from it as if they had never stopped.
  [[nodiscard]] std::vector<std::byte> save() const;
  /// Throws Error if the checkpoint is cut short, damaged, or from a later version.
  [[nodiscard]] static Accumulator load(std::span<const std::byte> checkpoint);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace linreg
