#pragma once

#include <functional>

#include "data/checks.hpp"
#include "data/local_passes.hpp"
#include "data/passes.hpp"
#include "data/tree.hpp"

namespace linreg {

/// The passes over all rows of a problem: this process's, and those of the other ranks if there is a team.
///
/// With a team, the algorithm runs on rank 0 alone, so ranks on different hardware cannot disagree on the next step.
/// Each pass is a request that goes down the tree, and the sum of the ranks' answers, which comes back up.
class RowPasses final : public Passes {
 public:
  explicit RowPasses(LocalPasses& local) : local_(&local), shape_(local.rows()) {}
  /// Collective. `open` fills in `local`, and returns the options, which must be the same on all ranks.
  RowPasses(Team& team, std::optional<LocalPasses>& local, const std::function<Bytes()>& open);

  [[nodiscard]] const Rows& rows() const override { return shape_; }
  [[nodiscard]] Index count() const override { return count_; }
  [[nodiscard]] DeviceKind device() const override { return local_->device(); }
  [[nodiscard]] double gram_error() const override { return std::max(gram_error_, local_->gram_error()); }
  [[nodiscard]] int threads() const override { return local_->threads(); }

  std::vector<double> sample(std::span<const Index> chosen) override;
  std::vector<double> gram(const GramRequest& request) override;
  std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y) override;
  std::vector<DoubleDouble> exact_gradient(const Frame& frame, const Combinations& residuals) override;
  std::vector<double> scan() override;
  WeightTotals weight_totals() override;
  bool cholesky(Index order, std::span<double> h, std::span<double> b) override {
    return local_->cholesky(order, h, b);
  }

  /// As in LocalPasses.
  std::vector<double> epoch(std::span<const double> coefficients, const Batches& batches);

  Projected project(const Projection& projection);
  [[nodiscard]] bool is_labelled() const { return labelled_ || local_->is_labelled(); }
  std::vector<Index> all_labels();
  std::vector<StreamingQr> tally_ranges(std::span<const Range> ranges, bool apart);
  std::vector<StreamingQr> tally_labels();
  /// With no cluster left open.
  ClusterMeat cluster_meat(const Projection& projection);

  /// With a team: rank 0 runs `body` while the others answer its requests, and all get its result.
  Bytes lead_or_serve(const std::function<Bytes()>& body);

 private:
  template <auto Method, class... Arguments>
  auto ask(const Arguments&... arguments);

  std::vector<StreamingQr> count_passes(Tallies&& found);

  LocalPasses* local_ = nullptr;
  bool labelled_ = false;
  Rows shape_;
  std::optional<Tree> tree_;
  double gram_error_ = 1;
  Index count_ = 0;
};

/// A public call's problem.
struct Call {
  const MatrixView& x;
  const MatrixView& y;
  const Options& options;
  Work work;
  /// Whatever else must be the same on all ranks.
  std::function<Bytes()> settings = [] { return Bytes(); };
  std::optional<Labels> labels{};

  void open(std::optional<LocalPasses>& local) const {
    const Rows rows = checked_problem(x, y, options, options.team != nullptr);
    if (labels) check_labels(*labels, rows.count());
    local.emplace(options.device, rows, work, MatrixView{}, labels.value_or(Labels{}));
  }
};

/// Checks the problem, finds the hardware, and returns `body(passes)`, on every rank if there is a team.
template <class Body>
auto run(const Call& call, Body body) {
  return guarded([&] {
    const Options& options = call.options;
    std::optional<LocalPasses> local;
    if (options.team == nullptr) {
      call.open(local);
      RowPasses passes(*local);
      return body(passes);
    }
    RowPasses passes(*options.team, local, [&] {
      call.open(local);
      return to_bytes(options.ridge, options.intercept, options.rank_tolerance, call.settings());
    });
    using Answer = decltype(body(passes));
    const Bytes bytes = passes.lead_or_serve([&] { return to_bytes(body(passes)); });
    auto answer = Reader(bytes).take<Answer>();
    answer.device = passes.device();
    return answer;
  });
}

}  // namespace linreg
