#include "models/inference/clusters.hpp"

#include "data/by_label.hpp"
#include "data/labelled_rows.hpp"

namespace linreg {
namespace {

/// A longer run is summed in parts, so that threads share it.
constexpr Index kLongestRun = 1024;

/// Takes in whole clusters, each a column as Backend::run_scores gives it.
void add_clusters(ClusterMeat& meat, const MatrixRef& scores, const Projection& projection, Backend& host) {
  const Index width = projection.width();
  meat.squares.resize(projection.targets * width * width);
  if (scores.empty()) return;
  meat.clusters += (map_of(scores).bottomRows(1).array() != 0).count();
  const DenseMatrix square = host.allocate(width, width);
  for (Index t = 0; t < projection.targets; ++t) {
    host.syrk(scores.block(t * width, 0, width, scores.cols).transposed(), square);
    Matrix::Map(&meat.squares[t * width * width], width, width) += map_of(square);
  }
}

/// One rank's answer.
struct LocalClusters {
  ClusterMeat whole;
  ByLabel<std::vector<double>> shared;  // The scores of clusters that may have rows on other ranks.

  auto tie() { return std::tie(whole, shared); }
  void merge(const LocalClusters& other) { shared.merge(other.shared); }
};

LocalClusters sum_clusters(LocalPasses& local, const Projection& projection, bool has_team) {
  LocalClusters found;
  const Index n = local.rows().count();
  if (n == 0) return found;
  LabelledRows labelled(local);
  const Runs& runs = labelled.runs();
  const Index size = projection.targets * projection.width() + 1;
  const Index height = std::clamp(labelled.piece_values() / size, Index{1}, labelled.fetch_height());
  Vector current = Vector::Zero(size);
  std::size_t run = 0;
  for (Index top = 0; top < n; top += height) {
    const Index count = std::min(height, n - top);
    std::vector<Index> cuts{0};
    for (std::size_t next = run + 1; cuts.back() < count;) {
      cuts.push_back(std::min({count, cuts.back() + kLongestRun, runs.starts[next] - top}));
      next += top + cuts.back() == runs.starts[next] ? 1 : 0;
    }
    const DenseMatrix parts = fetch(local.backend().run_scores(labelled.fetch({top, count}), projection, cuts));
    auto scores = map_of(parts);
    Index done = 0;  // The scores of finished clusters take the places of their parts'.
    for (Index part = 0; part < parts.cols; ++part) {
      current += scores.col(part);
      if (top + cuts[part + 1] < runs.starts[run + 1]) continue;
      if (has_team) found.shared.items.emplace_back(runs.labels[run], to_vector(current));
      if (!has_team) scores.col(done++) = current;
      current.setZero();
      ++run;
    }
    add_clusters(found.whole, parts.columns(0, done), projection, local.lease().host());
  }
  return found;
}

}  // namespace

ClusterMeat cluster_meat(RowPasses& passes, const Projection& projection) {
  passes.count_reads(1);
  LocalClusters found = passes.ask<sum_clusters>(projection, passes.has_team());
  Matrix scores(projection.targets * projection.width() + 1, found.shared.items.size());
  for (Index i = 0; i < scores.cols(); ++i)
    scores.col(i) = Vector::Map(found.shared.items[i].second.data(), scores.rows());
  add_clusters(found.whole, ref_of(scores), projection, passes.host());
  return std::move(found.whole);
}

std::span<const Responder> cluster_passes() {
  static constexpr std::array<Responder, 1> kPasses{respond<sum_clusters>};
  return kPasses;
}

}  // namespace linreg
