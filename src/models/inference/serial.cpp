// Two rows that are l apart lie together in L + 1 - l of the windows of L + 1 rows. So Bartlett's weights come from
// squaring the sum of the scores in each window, at a cost that does not depend on L.
#include "models/inference/serial.hpp"

#include "base/parallel.hpp"
#include "data/labelled_rows.hpp"

namespace linreg {
namespace {

/// On the host, the scores of a chunk of rows and their moving sums stay in the second cache.
constexpr Index kChunkValues = Index{1} << 15;
/// A chunk has at least this many rows for each lag and each column, so that joining it to the next costs little.
constexpr Index kLeastChunkFactor = 8;

std::vector<double> joined(std::vector<double> first, const std::vector<double>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The sums within some consecutive rows, and the scores at their ends, from which the sums across a border follow.
/// Chunks, threads and ranks all merge this way.
struct Segment {
  Index targets = 0, width = 0;
  Index span = 0;                 // The rows in a window, or 0 if no meat is wanted.
  std::vector<double> squares{};  // Of the windows that lie wholly inside.
  std::vector<double> differences{};
  std::vector<double> head{}, tail{};  // Up to `edge()` rows of Backend::row_scores, one after another.

  auto tie() { return std::tie(targets, width, span, squares, differences, head, tail); }
  [[nodiscard]] Index columns() const { return targets * (width + 1); }
  [[nodiscard]] Index edge() const { return std::max(Index{1}, span - 1); }

  /// Takes in the rows that follow.
  void merge(const Segment& next) {
    merge_answers(squares, next.squares);
    merge_answers(differences, next.differences);
    if (!tail.empty() && !next.head.empty()) {
      if (span > 1) add_border(tail, next.head);
      for (Index t = 0; t < targets; ++t)
        differences[t] += std::pow(next.head[targets * width + t] - tail.end()[t - targets], 2);
    }
    const Index most = edge() * columns();
    if (std::ssize(head) < most) head = joined(std::move(head), next.head);
    head.resize(std::min(most, std::ssize(head)));
    tail = joined(std::move(tail), next.tail);
    tail.erase(tail.begin(), tail.end() - std::min(most, std::ssize(tail)));
  }

  /// Adds the windows that overhang the ends of the whole series.
  void close() {
    if (span <= 1) return;
    const std::vector<double> nothing(edge() * columns());
    add_border(nothing, head);
    add_border(tail, nothing);
  }

  void add_border(const std::vector<double>& before, const std::vector<double>& after) {
    const std::vector<double> both = joined(before, after);
    const Matrix scores = RowMatrix::Map(both.data(), std::ssize(both) / columns(), columns());
    add_grams(queue_grams(*make_host_backend(1), ref_of(scores)));
  }

  /// For each target, the Gram matrix of [1 W] on its way to the host, where a row of W is the sum of a window.
  [[nodiscard]] std::vector<DenseMatrix> queue_grams(Backend& backend, const MatrixRef& scores) const {
    std::vector<DenseMatrix> grams;
    for (Index t = 0; t < targets && span > 0 && scores.rows >= span; ++t) {
      const DenseMatrix sums = backend.moving_sums(scores.columns(t * width, width), span);
      grams.push_back(
          backend.download(backend.gram({sums.view(backend.memory()), {}, {}}, {Frame(1 + width), 1 + width})));
    }
    return grams;
  }

  void add_grams(const std::vector<DenseMatrix>& grams) {
    squares.resize(span > 0 ? targets * width * width : 0);
    for (Index t = 0; t < std::ssize(grams); ++t) {
      Matrix::Map(&squares[t * width * width], width, width).triangularView<Eigen::Lower>() +=
          map_of(grams[t].block(1, 1, width, width));
    }
  }
};

/// Fills an empty segment from rows in the backend's memory, with one wait.
Segment sum_chunk(Backend& backend, const Rows& rows, const Projection& projection, Segment segment) {
  const DenseMatrix scores = backend.row_scores(rows, projection);
  const std::vector<DenseMatrix> grams = segment.queue_grams(backend, scores);
  // The differences are the residuals of a model that predicts each residual by the one before.
  const Eigen::Vector2d unchanged(0, 1);
  const DenseMatrix model = lend(backend, unchanged);
  std::vector<DenseMatrix> gradients;
  for (Index t = 0; t < segment.targets && scores.rows > 1; ++t) {
    const auto from = [&](Index row) {
      return scores.block(row, segment.targets * segment.width + t, scores.rows - 1, 1).view(backend.memory());
    };
    gradients.push_back(backend.download(backend.gradient({from(0), from(1), {}}, model)));
  }
  const Index edge = std::min(segment.edge(), scores.rows);
  const auto end_at = [&](Index row) {
    return backend.download(scores.share(scores.block(row, 0, edge, scores.cols).transposed()));
  };
  const DenseMatrix head = end_at(0);
  const DenseMatrix tail = end_at(scores.rows - edge);
  backend.wait();

  segment.add_grams(grams);
  segment.differences.resize(segment.targets);
  for (Index t = 0; t < std::ssize(gradients); ++t) segment.differences[t] = gradients[t][model.rows];
  segment.head = to_vector(map_of(head));
  segment.tail = to_vector(map_of(tail));
  return segment;
}

/// One run, of the rows that have weight.
Runs rows_with_weight(LocalPasses& local) {
  const Index n = local.rows().count();
  if (local.weight_totals().rows == n) return {{0}, {0, n}, {}, {}};
  const MatrixView& given = local.rows().weights;
  std::vector<double> room(given.memory == Memory::host ? 0 : n);
  const OutputView copy = compact_like(given, room.data(), Memory::host);
  if (!room.empty()) local.lease().gpu().copy(given, copy, local.lease().threads());
  const MatrixView& weights = room.empty() ? given : copy;
  const auto kept = std::make_shared<Indices>();
  for (Index i = 0; i < n; ++i) {
    if (element(weights, i, 0) > 0) kept->push_back(i);
  }
  return {{0}, {0, std::ssize(*kept)}, {labels(*kept), kept}, {}};
}

/// One rank's answer.
Segment sum_series(LocalPasses& local, const Projection& projection, Index span) {
  const Segment empty{projection.targets, projection.width(), span};
  Segment all = empty;
  if (local.rows().count() == 0) return all;
  LabelledRows series(local, rows_with_weight(local));
  const bool on_host = local.lease().memory() == Memory::host;
  const Index height = std::max((on_host ? kChunkValues : series.piece_values()) / empty.columns(),
                                kLeastChunkFactor * std::max(span, empty.width));
  const auto sum_share = [&](const Rows& share, Index /*first*/) {
    const std::unique_ptr<Backend> one_thread = on_host ? make_host_backend(1) : nullptr;
    Segment sum = empty;
    for (Index first = 0; first < share.count(); first += height) {
      poll_interrupt();
      const Rows chunk = share.slice(first, std::min(height, share.count() - first));
      sum.merge(sum_chunk(on_host ? *one_thread : local.backend(), chunk, projection, empty));
    }
    return sum;
  };
  const Index n = series.runs().starts.back();
  const Index piece = std::min(std::max(series.fetch_height(), height), local.block_rows());
  for (Index first = 0; first < n; first += piece) {
    const RowsCopy rows = series.fetch({first, std::min(piece, n - first)});
    const Index parts = std::clamp<Index>(rows.count() / std::max(span, 2 * empty.width), 1,
                                          on_host ? useful_threads(rows, 2, local.lease().threads()) : 1);
    for (const Segment& part : map_shares(rows, static_cast<int>(parts), sum_share)) all.merge(part);
  }
  return all;
}

}  // namespace

SerialSums serial_sums(RowPasses& passes, const Projection& projection, std::optional<Index> lags) {
  Projection needed = projection;
  if (!lags) {  // The residuals need no basis.
    needed.basis = projection.basis.share(projection.basis.col(0));
    needed.gains = projection.gains.share(projection.gains.block(0, 0, 1, 1));
  }
  passes.count_reads(1);
  Segment all = passes.ask<sum_series>(needed, lags ? *lags + 1 : Index{0});
  all.close();
  for (double& value : all.squares) value /= static_cast<double>(all.span);
  return {std::move(all.squares), std::move(all.differences)};
}

Index choose_lags(std::optional<Index> given, Index n) {
  if (!given) return std::min(n - 1, static_cast<Index>(4 * std::pow(static_cast<double>(n) / 100, 2.0 / 9)));
  if (*given < 0 || *given >= n) {
    fail(ErrorCode::invalid_argument, "with ", n, " rows in the fit, the lags must be from 0 to ", n - 1, ", not ",
         *given);
  }
  return *given;
}

Responder serial_pass() { return respond<sum_series>; }

}  // namespace linreg
