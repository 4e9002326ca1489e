#include "models/inference/clusters.hpp"

#include "data/by_label.hpp"
#include "data/labelled_rows.hpp"

namespace linreg {
namespace {

/// A longer run is summed in parts, so that threads share it.
constexpr Index kLongestRun = 1024;

/// Which labels make the clusters.
enum class Way { first, second, both };

/// The clusters of one way. `squares` is as in ClusterMeat, and empty until a cluster is added.
struct OneWay {
  std::vector<double> squares;
  Index clusters = 0;

  auto tie() { return std::tie(squares, clusters); }
};

/// Takes in whole clusters, each a column as Backend::run_scores gives it.
void add_clusters(OneWay& meat, const MatrixRef& scores, const Projection& projection, Backend& host) {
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
  OneWay whole;
  ByLabel<std::vector<double>, std::pair<Index, Index>> shared;  // The scores of clusters that may span ranks.
  Index ways = 0;                                                // That the rows have labels for.

  auto tie() { return std::tie(whole, shared, ways); }
  void merge(const LocalClusters& other) {
    if (ways > 0 && other.ways > 0 && ways != other.ways)
      fail(ErrorCode::invalid_argument, "only some ranks have second clusters");
    ways = std::max(ways, other.ways);
    shared.merge(other.shared);
  }
};

/// Puts the rows in the order of one way's clusters, and names those alike on all ranks.
class Clustering {
 public:
  Clustering(LocalPasses& local, Way way) {
    if (way != Way::both) {
      rows.emplace(local, way == Way::first ? local.labels() : local.second_labels());
      return;
    }
    Indices pairs(local.rows().count());
    first_ = append_digit(local, local.labels(), pairs);
    second_ = append_digit(local, local.second_labels(), pairs);
    rows.emplace(local, labels(pairs));
  }

  [[nodiscard]] std::pair<Index, Index> name_of(Index label) const {
    if (second_.empty()) return {label, 0};
    return {first_[label / std::ssize(second_)], second_[label % std::ssize(second_)]};
  }

  std::optional<LabelledRows> rows;

 private:
  /// Appends to each row's number a digit, which is the place of its label among the distinct ones. Returns those.
  static Indices append_digit(LocalPasses& local, const Labels& given, Indices& numbers) {
    Runs runs = std::move(LabelledRows(local, given).runs());
    const Indices order = copy_to_host(runs.order.values, local.lease());
    const Index base = std::ssize(runs.labels);
    for (Index run = 0; run < base; ++run) {
      for (Index place = runs.starts[run]; place < runs.starts[run + 1]; ++place) {
        Index& number = numbers[order.empty() ? place : order[place]];
        if (number >= std::numeric_limits<Index>::max() / base)
          fail(ErrorCode::invalid_argument, "the two ways have more than 2^63 pairs of clusters");
        number = number * base + run;
      }
    }
    return std::move(runs.labels);
  }

  Indices first_, second_;
};

LocalClusters sum_clusters(LocalPasses& local, const Projection& projection, Way way, bool has_team) {
  LocalClusters found;
  const Index n = local.rows().count();
  if (n == 0) return found;
  found.ways = local.second_labels().count > 0 ? 2 : 1;
  Clustering clustering(local, way);
  LabelledRows& labelled = *clustering.rows;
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
      if (has_team) found.shared.items.emplace_back(clustering.name_of(runs.labels[run]), to_vector(current));
      if (!has_team) scores.col(done++) = current;
      current.setZero();
      ++run;
    }
    add_clusters(found.whole, parts.columns(0, done), projection, local.lease().host());
  }
  return found;
}

LocalClusters sum_over_ranks(RowPasses& passes, const Projection& projection, Way way) {
  passes.count_reads(1);
  LocalClusters found = passes.ask<sum_clusters>(projection, way, passes.has_team());
  Matrix scores(projection.targets * projection.width() + 1, found.shared.items.size());
  for (Index i = 0; i < scores.cols(); ++i)
    scores.col(i) = Vector::Map(found.shared.items[i].second.data(), scores.rows());
  add_clusters(found.whole, ref_of(scores), projection, passes.host());
  return found;
}

}  // namespace

ClusterMeat cluster_meat(RowPasses& passes, const Projection& projection) {
  LocalClusters first = sum_over_ranks(passes, projection, Way::first);
  ClusterMeat meat{std::move(first.whole.squares), {static_cast<double>(first.whole.clusters)}};
  if (first.ways == 1) return meat;
  const OneWay second = sum_over_ranks(passes, projection, Way::second).whole;
  const OneWay both = sum_over_ranks(passes, projection, Way::both).whole;
  for (std::size_t i = 0; i < meat.squares.size(); ++i) meat.squares[i] += second.squares[i] - both.squares[i];
  meat.counts.push_back(static_cast<double>(second.clusters));
  return meat;
}

Responder cluster_pass() { return respond<sum_clusters>; }

}  // namespace linreg
