// Absorbed categories. By the theorem of Frisch, Waugh and Lovell, a fit with a dummy for each level has the
// coefficients and the residuals of a fit to what those dummies leave of X and y. So the solvers are given such rows,
// which are made a block at a time from the caller's and from tables of the levels' means.
#pragma once

#include <linreg/fit.hpp>

#include "data/level_equations.hpp"
#include "data/local_passes.hpp"

namespace linreg {

class AbsorbedRows final : public DerivedRows {
 public:
  /// Finds the means: one pass, and another if the categories explain nearly all of some column. `ways` has the
  /// labels of the clusters, if there are any. Throws Error for bad values, if only singletons are left, and if the
  /// means do not converge.
  AbsorbedRows(LocalPasses& source, const Options& options, std::span<const Labels> ways);

  /// Singletons have the weight of a row that is left out.
  [[nodiscard]] Rows shape() const override;
  [[nodiscard]] Index block_rows() const override { return block_rows_; }
  Rows block(Index first, Index count) override;
  DenseMatrix sample(std::span<const Index> chosen) override;
  [[nodiscard]] std::span<const double> column_noise() const override { return noise_; }

  /// How often X has been read, other than for blocks.
  [[nodiscard]] Index reads() const { return reads_; }
  [[nodiscard]] Index singletons() const { return std::ssize(singletons_); }
  /// The weighted length of a target about its mean, before the categories take anything from it.
  [[nodiscard]] double total_length(Index target) const { return total_lengths_[source_.rows().x.cols + target]; }

  /// The effects that count against the degrees of freedom besides a constant: as in fixest, the levels less one of
  /// each category, whether or not they are connected.
  [[nodiscard]] Index parameters() const;
  /// Those of the categories that are nested in the clusters of either way.
  [[nodiscard]] Index nested_parameters() const;
  /// This and the next are of the first way.
  [[nodiscard]] Index clusters() const { return ways_[0].occupied_levels(); }
  /// A column for each cluster, with the sum of s r x for each target in turn, in the units of an unshifted `frame`.
  /// The coefficients are d x k. One pass.
  DenseMatrix cluster_scores(const Frame& frame, const MatrixRef& coefficients);

  /// Turns a fit to these rows into the model of the caller's: it gains the effects, and its own intercept or none.
  void add_effects(Model& model, bool intercept);

 private:
  void check_weights();
  void leave_out_singletons();
  void find_means(double rank_tolerance);
  DenseMatrix sum_levels(const Demeaning& demeaning, const LevelSumsRequest& request);
  DenseMatrix first_sums(const LevelSumsRequest& request, std::vector<ColumnDigits>& digits);
  void fit_singletons(Model& model);
  [[nodiscard]] Demeaning demeaning(const MatrixRef& columns) const;
  [[nodiscard]] DenseMatrix columns_with(const Vector& factors) const;
  [[nodiscard]] Rows with_own_weights(Rows rows, Index first) const;
  [[nodiscard]] Rows demeaned(const Rows& rows, const Demeaning& how, const MatrixRef& room) const;

  LocalPasses& source_;
  Backend& backend_;
  Index n_, m_;  // The rows, and the columns of [X Y].
  Index block_rows_;
  Index reads_ = 0;
  std::vector<std::shared_ptr<void>> storage_;

  std::vector<Category> categories_;
  std::vector<Grouping> groupings_;  // Their codes in the backend's memory.
  std::vector<Category> ways_;
  std::vector<Singleton> singletons_;
  MatrixView host_weights_, weights_;  // With singletons left out. The second is in the backend's memory.
  double weight_scale_ = 1;
  Vector level_weights_;

  Vector scales_, shifts_;
  Vector factors_;  // They undo the scales, or are zero for a column that the categories explain wholly.
  DenseMatrix columns_;
  /// For each round of refinement, a column for each level: on the host, and in the backend's memory.
  std::vector<DenseMatrix> host_means_, means_;
  bool compensated_ = false;
  std::vector<double> noise_;
  Vector total_lengths_;
  DenseMatrix block_;
};

}  // namespace linreg
