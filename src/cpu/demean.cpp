// Vectors run along a row here, since a row meets one entry in each table of levels. Each pass reads each row once.
// Bound by memory: its rate for the rows, and its latency for large tables under unsorted labels.
#include "cpu/demean.hpp"

#include "backend/demeaning.hpp"
#include "base/parallel.hpp"
#include "cpu/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/demean.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// A tile of so many values stays in the first cache.
constexpr Index kTileValues = 1024;
/// A table's entry is asked for this many rows before it is needed.
constexpr Index kRowsAhead = 64;
/// So many tiles take about a millisecond.
constexpr Index kTilesPerPoll = 1024;

Index tile_height(Index columns) { return std::max<Index>(kLanes, kTileValues / columns); }

/// Calls `visit(tag, j)` for vectors that cover the columns from `j` to `end` exactly, the widest first.
template <int Width = kLanes, class F>
HWY_INLINE void for_each_vector(Index j, Index end, F visit) {
  for (; j + Width <= end; j += Width) visit(hn::CappedTag<double, Width>(), j);
  if constexpr (Width > 1) for_each_vector<Width / 2>(j, end, visit);
}

/// Into the second cache, which can have more lines on their way than the first: on Zen 5, random reads of a table took
/// two thirds of the time.
template <class D>
HWY_INLINE void prefetch_vector(D d, const double* first) {
  constexpr int kSecondCache = 2;
  __builtin_prefetch(first, 0, kSecondCache);
  if constexpr (hn::MaxLanes(D()) > 1) __builtin_prefetch(first + hn::Lanes(d) - 1, 0, kSecondCache);
}

/// Demeans tiles of rows into row-major f64.
class TileLoader {
 public:
  TileLoader(const Rows& rows, const Demeaning& demeaning)
      : rows_(rows), demeaning_(demeaning), m_(rows.columns() - 1) {}

  void load(Range tile, double* out) const {
    load_view(rows_.x, 0, tile, out);
    load_view(rows_.y, rows_.x.cols, tile, out);
  }

 private:
  void load_view(const MatrixView& view, Index left, Range tile, double* out) const {
    if (view.cols == 0) return;
    if (view.type == ElementType::f64) return load_typed<double>(view, left, tile, out);
    if (view.type == ElementType::f32) return load_typed<float>(view, left, tile, out);
    for (Index i = 0; i < tile.count; ++i) {
      for (Index j = 0; j < view.cols; ++j) out[i * m_ + left + j] = element(view, tile.first + i, j);
    }
    subtract(out + left, m_, {left, view.cols}, tile, out);
  }

  template <class T>
  void load_typed(const MatrixView& view, Index left, Range tile, double* out) const {
    const T* const from = static_cast<const T*>(view.data) + tile.first * view.row_stride;
    if (view.col_stride == 1 || view.cols == 1) return subtract(from, view.row_stride, {left, view.cols}, tile, out);
    const Index m = m_;
    const Index stride = view.row_stride;
    for (Index j = 0; j < view.cols; ++j) {
      const T* const column = from + j * view.col_stride;
      for (Index i = 0; i < tile.count; i += kLineBytes / Index{sizeof(T)})
        prefetch(address_of(column) + (2 * tile.count + i) * stride * Index{sizeof(T)});
      for (Index i = 0; i < tile.count; ++i) out[i * m + left + j] = column[i * stride];
    }
    subtract(out + left, m, {left, view.cols}, tile, out);
  }

  /// The commonest numbers of tables are known to the compiler.
  template <class T>
  void subtract(const T* from, Index stride, Range columns, Range tile, double* out) const {
    for_each_vector(0, columns.count, [&](auto d, Index j) HWY_ATTR {
      const Index column = columns.first + j;
      const std::size_t tables = demeaning_.means.size();
      if (demeaning_.compensated) return subtract_vector<true, -1>(d, from + j, stride, column, tile, out);
      if (tables == 1) return subtract_vector<false, 1>(d, from + j, stride, column, tile, out);
      if (tables == 2) return subtract_vector<false, 2>(d, from + j, stride, column, tile, out);
      subtract_vector<false, -1>(d, from + j, stride, column, tile, out);
    });
  }

  template <bool Compensated, int Tables, class D, class T>
  void subtract_vector(D d, const T* from, Index stride, Index j, Range tile, double* out) const {
    const Index m = m_;
    const auto scale = hn::LoadU(d, &demeaning_.columns(j, 0));
    const auto shift = hn::LoadU(d, &demeaning_.columns(j, 1));
    const auto factor = hn::LoadU(d, &demeaning_.columns(j, 2));
    const LevelMeans* const HWY_RESTRICT means = demeaning_.means.data();
    const Index tables = Tables >= 0 ? Tables : std::ssize(demeaning_.means);
    const Index ahead = tile.first + tile.count + kRowsAhead <= rows_.count() ? kRowsAhead : 0;
    for (Index i = 0, row = tile.first; i < tile.count; ++i, ++row) {
      auto value = load_as_double(d, from + i * stride) * scale;
      auto error = hn::Zero(d);
      const auto take = [&](auto part) HWY_ATTR {  // Knuth's two-sum.
        const auto rest = value - part;
        const auto taken = value - rest;
        if constexpr (Compensated) error = error + ((value - (rest + taken)) + (taken - part));
        value = rest;
      };
      take(shift);
      for (Index t = 0; t < tables; ++t) {
        prefetch_vector(d, means[t].values + means[t].codes[row + ahead] * m + j);
        take(hn::LoadU(d, means[t].values + means[t].codes[row] * m + j));
      }
      hn::StoreU((Compensated ? value + error : value) * factor, d, out + i * m + j);
    }
  }

  const Rows& rows_;
  const Demeaning& demeaning_;
  Index m_;
};

/// Adds a share of the rows to the answer of a LevelSumsRequest.
class LevelAdder {
 public:
  LevelAdder(const Rows& rows, const LevelSumsRequest& request, const MatrixRef& sums)
      : rows_(rows),
        request_(request),
        sums_(sums),
        m_(rows.columns() - 1),
        height_(tile_height(m_)),
        tile_(height_ * m_),
        weights_(height_, request.weight_scale),
        scores_(height_) {}

  void add_all(const TileLoader& loader) {
    const Index d = rows_.x.cols;
    for (Index first = 0; first < rows_.count(); first += height_) {
      if (first / height_ % kTilesPerPoll == 0) poll_interrupt();
      const Range tile{first, std::min(height_, rows_.count() - first)};
      loader.load(tile, tile_.data());
      if (rows_.weighted()) load_weights(tile);
      if (request_.coefficients.empty()) {
        add_rows(tile, weights_.data(), m_, 0);
        add_squares(tile.count);
      }
      for (Index t = 0; t < request_.coefficients.cols; ++t) {
        find_scores(tile.count, t);
        add_rows(tile, scores_.data(), d, t * d);
      }
    }
  }

 private:
  void load_weights(Range tile) {
    for (Index i = 0; i < tile.count; ++i) {
      weights_[i] = element(rows_.weights, tile.first + i, 0) * request_.weight_scale;
      if (weights_[i] == 0) std::fill_n(&tile_[i * m_], m_, 0.0);
    }
  }

  void find_scores(Index count, Index target) {
    const Index m = m_;
    const double* const z = tile_.data();
    double* const HWY_RESTRICT scores = scores_.data();
    for (Index i = 0; i < count; ++i) scores[i] = z[i * m + rows_.x.cols + target];
    for_each_vector(0, rows_.x.cols, [&](auto d, Index j) HWY_ATTR {
      const auto c = hn::LoadU(d, &request_.coefficients(j, target));
      for (Index i = 0; i < count; ++i) scores[i] -= hn::GetLane(hn::SumOfLanes(d, hn::LoadU(d, z + i * m + j) * c));
    });
    for (Index i = 0; i < count; ++i) scores[i] *= weights_[i];
  }

  /// Adds the first `columns` of each row, times its factor, to its levels' sums from `top` on.
  void add_rows(Range tile, const double* factors, Index columns, Index top) {
    const Index m = m_;
    const Index height = sums_.rows;
    const double* const z = tile_.data();
    const Index ahead = tile.first + tile.count + kRowsAhead <= rows_.count() ? kRowsAhead : 0;
    double* table = sums_.data + top;
    for (const Grouping& grouping : request_.groupings) {
      const LevelCode* const codes = grouping.codes + tile.first;
      for_each_vector(0, columns, [&](auto d, Index j) HWY_ATTR {
        double* const sums = table + j;
        for (Index i = 0, count = tile.count; i < count; ++i) {
          prefetch_vector(d, sums + codes[i + ahead] * height);
          double* const sum = sums + codes[i] * height;
          hn::StoreU(hn::MulAdd(hn::LoadU(d, z + i * m + j), hn::Set(d, factors[i]), hn::LoadU(d, sum)), d, sum);
        }
      });
      table += grouping.levels * height;
    }
  }

  void add_squares(Index count) {
    for_each_vector(0, m_, [&](auto d, Index j) HWY_ATTR {
      auto squares = hn::Zero(d);
      for (Index i = 0; i < count; ++i) {
        const auto value = hn::LoadU(d, &tile_[i * m_ + j]);
        squares = hn::MulAdd(value * hn::Set(d, weights_[i]), value, squares);
      }
      double* const total = &sums_(j, sums_.cols - 1);
      hn::StoreU(hn::LoadU(d, total) + squares, d, total);
    });
  }

  const Rows& rows_;
  const LevelSumsRequest& request_;
  MatrixRef sums_;
  Index m_, height_;
  std::vector<double> tile_, weights_, scores_;
};

}  // namespace

void demean_share(const Rows& rows, const Demeaning& demeaning, double* out) {
  const TileLoader loader(rows, demeaning);
  const Index m = rows.columns() - 1;
  const Index height = tile_height(m);
  for (Index first = 0; first < rows.count(); first += height)
    loader.load({first, std::min(height, rows.count() - first)}, out + first * m);
}

void add_share(const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request, const MatrixRef& sums) {
  LevelAdder(rows, request, sums).add_all(TileLoader(rows, demeaning));
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(demean_share);
HWY_EXPORT(add_share);

void demean(const Rows& rows, const Demeaning& demeaning, double* out, int threads) {
  map_shares(rows, useful_threads(rows, 1, threads), [&](const Rows& share, Index first) {
    HWY_DYNAMIC_DISPATCH(demean_share)(share, demeaning.from_row(first), out + first * (rows.columns() - 1));
    return 0;
  });
}

DenseMatrix level_sums(const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request, Backend& host,
                       int threads) {
  // Each thread sums into tables of its own. It needs this many rows for each level, or they would rival X in size.
  constexpr Index kRowsPerLevel = 4;
  const Index parts =
      std::clamp<Index>(rows.count() / (kRowsPerLevel * request.width()), 1, useful_threads(rows, 2, threads));
  const auto sums = map_shares(rows, static_cast<int>(parts), [&](const Rows& share, Index first) {
    DenseMatrix own = host.allocate(request.height(rows), request.width());
    std::fill_n(own.data, own.size(), 0.0);
    HWY_DYNAMIC_DISPATCH(add_share)(share, demeaning.from_row(first), request.from_row(first), own);
    return own;
  });
  for_each_part(static_cast<int>(parts), [&](int adder) {
    const Index first = sums[0].size() * adder / parts;
    const Index end = sums[0].size() * (adder + 1) / parts;
    for (Index part = 1; part < parts; ++part) {
      for (Index i = first; i < end; ++i) sums[0].data[i] += sums[part].data[i];
    }
  });
  return sums[0];
}

}  // namespace linreg::cpu
#endif
