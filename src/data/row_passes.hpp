#pragma once

#include "data/collective.hpp"
#include "data/passes.hpp"

namespace linreg {

/// The passes over all rows of a problem: this process's, and those of the other ranks if there is a team.
///
/// With a team, the algorithm runs on rank 0 alone, so ranks on different hardware cannot disagree on the next step.
class RowPasses final : public Passes {
 public:
  explicit RowPasses(LocalPasses& local) : local_(&local), shape_(local.rows()) {}
  /// Collective. `open` fills in `local`, and returns the options, which must be the same on all ranks. `model_passes`
  /// has `respond<Pass>` for each pass that the caller will give to `ask`.
  RowPasses(Team& team, std::optional<LocalPasses>& local, const std::function<Bytes()>& open,
            std::span<const Responder> model_passes);

  [[nodiscard]] const Rows& rows() const override { return shape_; }
  [[nodiscard]] Index count() const override { return count_; }
  [[nodiscard]] double gram_error() const override { return std::max(gram_error_, local_->gram_error()); }
  [[nodiscard]] Backend& backend() const override { return local_->backend(); }
  [[nodiscard]] Backend& host() const override { return local_->lease().host(); }
  [[nodiscard]] const LocalPasses& local() const { return *local_; }
  [[nodiscard]] bool has_team() const { return tree_.has_value(); }
  /// As in Lease, on any rank of the team.
  [[nodiscard]] bool has_tried_gpu() const { return has_tried_gpu_; }
  [[nodiscard]] bool is_labelled() const { return labelled_ || local_->labels().count > 0; }

  [[nodiscard]] bool has_rows() const override { return local_->derived() == nullptr; }
  [[nodiscard]] std::span<const double> column_noise() const override {
    return has_rows() ? std::span<const double>() : local_->derived()->column_noise();
  }

  DenseMatrix typical_row() override;
  std::vector<ColumnDigits> digits(Index sampled_rows) override;
  DenseMatrix sample(std::span<const Index> chosen, Backend& into) override;
  DenseMatrix gram(const GramRequest& request) override;
  std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y) override;
  DoubleDoubles exact_gradient(const Frame& frame, const Combinations& residuals) override;
  std::vector<WorstRow> worst_rows(const Frame& frame, const Combinations& residuals,
                                   std::span<const double> allowances) override;
  std::vector<double> scan() override;
  WeightTotals weight_totals() override;

  /// As in LocalPasses.
  Matrix epoch(const Matrix& coefficients, const Batches& batches);
  DenseMatrix robust_meat(const Projection& projection, int leverage_power);
  LeftOutErrors leave_one_out(const Projection& projection);

  /// Runs `Pass` on each rank's LocalPasses, and merges the answers. The caller counts the reads of X.
  template <auto Pass, class... Arguments>
  auto ask(const Arguments&... arguments) {
    const auto work = [&] { return std::invoke(Pass, *local_, arguments...); };
    if (!tree_) return work();
    tree_->broadcast(to_bytes(number_of(respond<Pass>), arguments...));
    return reduce_answers(*local_, *tree_, work).get();
  }
  void count_reads(Index reads) { count_ += reads; }

  /// With a team: rank 0 runs `body` while the others answer its requests, and all get its result.
  Bytes lead_or_serve(const std::function<Bytes()>& body);

 private:
  [[nodiscard]] Index number_of(Responder responder) const;

  LocalPasses* local_ = nullptr;
  bool labelled_ = false;
  bool has_tried_gpu_ = false;
  Rows shape_;
  std::optional<Tree> tree_;
  std::vector<Responder> responders_;  // A request starts with its place here.
  double gram_error_ = 1;
  Index count_ = 0;
};

}  // namespace linreg
