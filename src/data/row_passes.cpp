#include "data/row_passes.hpp"

#include <algorithm>
#include <numeric>

#include "data/bins.hpp"

namespace linreg {
namespace {

/// What the ranks tell each other before the first pass.
struct TeamShape {
  std::vector<Index> rows;  // On each rank.
  Index features = 0;
  Index targets = 0;
  bool input_was_f32 = false;  // Whether any X is f32.
  double gram_error = 1;
  Bytes settings;
  bool labelled = false;

  auto tie() { return std::tie(rows, features, targets, input_was_f32, gram_error, settings, labelled); }

  void merge(const TeamShape& other) {
    if (other.settings != settings)
      fail(ErrorCode::invalid_argument, "the ranks were given different options or models");
    if (features > 0 && other.features > 0 && (features != other.features || targets != other.targets)) {
      fail(ErrorCode::invalid_argument, "one rank has ", features, " columns and ", targets,
           " targets, but another has ", other.features, " and ", other.targets);
    }
    if (features > 0 && other.features > 0 && labelled != other.labelled)
      fail(ErrorCode::invalid_argument, "only some ranks have labels");
    labelled = labelled || other.labelled;
    rows.insert(rows.end(), other.rows.begin(), other.rows.end());
    features = std::max(features, other.features);
    targets = std::max(targets, other.targets);
    input_was_f32 = input_was_f32 || other.input_was_f32;
    gram_error = std::max(gram_error, other.gram_error);
  }
};

/// Answers merge by their own rule, or else add up. A rank with no rows answers with an empty list.
template <class T>
void merge_answers(T& into, const T& from) {
  if constexpr (requires { into.merge(from); }) {
    into.merge(from);
  } else if constexpr (requires { into.begin(); }) {
    into.resize(std::max(into.size(), from.size()));
    for (std::size_t i = 0; i < from.size(); ++i) merge_answers(into[i], from[i]);
  } else {
    into += from;
  }
}

/// The type in which a rank holds an argument that it has received.
template <class T>
struct Held {
  using Type = T;
};
template <class T>
struct Held<std::span<const T>> {
  using Type = std::vector<T>;
};

template <class Answer, class... Parameters>
void answer(Answer (LocalPasses::*method)(Parameters...), LocalPasses& local, Tree& tree, Reader& request) {
  const auto work = [&] {
    const auto arguments = request.take<std::tuple<typename Held<std::remove_cvref_t<Parameters>>::Type...>>();
    return std::apply([&](const auto&... values) { return (local.*method)(values...); }, arguments);
  };
  tree.reduce(work, merge_answers<Answer>);
}

/// A request starts with its place in this list. One past the end means that the result follows.
constexpr std::tuple kRequests{&LocalPasses::sample,       &LocalPasses::gram,          &LocalPasses::exact_gradient,
                               &LocalPasses::scan,         &LocalPasses::weight_totals, &LocalPasses::gradient,
                               &LocalPasses::project,      &LocalPasses::placed_labels, &LocalPasses::tally_ranges,
                               &LocalPasses::tally_labels, &LocalPasses::cluster_meat};
constexpr int kFinished = std::tuple_size_v<decltype(kRequests)>;

template <auto Method, int Place = 0>
constexpr int place_of() {
  if constexpr (std::is_same_v<std::tuple_element_t<Place, std::remove_const_t<decltype(kRequests)>>,
                               decltype(Method)>) {
    if (std::get<Place>(kRequests) == Method) return Place;
  }
  if constexpr (Place + 1 < kFinished) return place_of<Method, Place + 1>();
  return kFinished;
}

}  // namespace

RowPasses::RowPasses(Team& team, std::optional<LocalPasses>& local, const std::function<Bytes()>& open) : tree_(team) {
  const auto greet = [&] {
    const Bytes settings = open();
    const Rows& mine = local->rows();
    return TeamShape{{mine.count()},      mine.x.cols, mine.y.cols,         mine.x.type == ElementType::f32,
                     local->gram_error(), settings,    local->is_labelled()};
  };
  const TeamShape all = tree_->all_reduce(greet, std::mem_fn(&TeamShape::merge));
  const Index n = std::reduce(all.rows.begin(), all.rows.end());
  if (n == 0) fail(ErrorCode::invalid_argument, "X has no rows on any rank");
  local_ = &*local;
  local_->set_first_row(std::reduce(all.rows.begin(), all.rows.begin() + tree_->rank()));
  shape_ = Rows::of_shape(n, all.features, all.targets, all.input_was_f32 ? ElementType::f32 : ElementType::f64);
  labelled_ = all.labelled;
  gram_error_ = all.gram_error;
}

template <auto Method, class... Arguments>
auto RowPasses::ask(const Arguments&... arguments) {
  const auto work = [&] { return (local_->*Method)(arguments...); };
  if (!tree_) return work();
  static_assert(place_of<Method>() < kFinished);
  tree_->broadcast(to_bytes(place_of<Method>(), arguments...));
  return tree_->reduce(work, merge_answers<decltype(work())>).get();
}

Bytes RowPasses::lead_or_serve(const std::function<Bytes()>& body) {
  for (;;) {
    const Bytes message =
        tree_->broadcast(tree_->rank() == 0 ? to_bytes(kFinished, Outcome<Bytes>::of("", body)) : Bytes());
    Reader request(message);
    int place = request.take<int>();
    if (place == kFinished) return request.take<Outcome<Bytes>>().get();
    std::apply([&](auto... method) { ((place-- == 0 ? answer(method, *local_, *tree_, request) : void()), ...); },
               kRequests);
  }
}

std::vector<double> RowPasses::sample(std::span<const Index> chosen) { return ask<&LocalPasses::sample>(chosen); }

WeightTotals RowPasses::weight_totals() { return ask<&LocalPasses::weight_totals>(); }

std::vector<double> RowPasses::gram(const GramRequest& request) {
  ++count_;
  return ask<&LocalPasses::gram>(request);
}

std::vector<DoubleDouble> RowPasses::exact_gradient(const Frame& frame, const Combinations& residuals) {
  ++count_;
  return ask<&LocalPasses::exact_gradient>(frame, residuals);
}

std::vector<double> RowPasses::scan() {
  ++count_;
  std::vector<double> largest = ask<&LocalPasses::scan>().largest;
  if (largest[0] == 0) throw NoWeight();
  return largest;
}

std::vector<double> RowPasses::gradient(std::span<const double> coefficients, bool subtract_y) {
  ++count_;
  return ask<&LocalPasses::gradient>(coefficients, subtract_y, Range{0, shape_.count()});
}

Projected RowPasses::project(const Projection& projection) {
  ++count_;
  return ask<&LocalPasses::project>(projection);
}

std::vector<Index> RowPasses::all_labels() { return ask<&LocalPasses::placed_labels>(shape_.count()); }

std::vector<StreamingQr> RowPasses::count_passes(Tallies&& found) {
  count_ += found.passes;
  std::vector<StreamingQr> tallies;
  for (auto& [label, tally] : found.bins.items) tallies.push_back(std::move(tally));
  return tallies;
}

std::vector<StreamingQr> RowPasses::tally_ranges(std::span<const Range> ranges, bool apart) {
  return count_passes(ask<&LocalPasses::tally_ranges>(ranges, apart));
}

std::vector<StreamingQr> RowPasses::tally_labels() { return count_passes(ask<&LocalPasses::tally_labels>()); }

ClusterMeat RowPasses::cluster_meat(const Projection& projection) {
  ++count_;
  ClusterMeat meat = ask<&LocalPasses::cluster_meat>(projection, tree_.has_value());
  std::vector<double> sums;
  for (auto& [label, cluster] : std::exchange(meat.open.items, {})) {
    const std::vector<double> own = std::move(cluster.sums);
    sums.insert(sums.end(), own.begin(), own.end());
  }
  meat.finish(sums, projection.targets, projection.width(shape_.predictors()), threads());
  return meat;
}

std::vector<double> RowPasses::epoch(std::span<const double> coefficients, const Batches& batches) {
  ++count_;
  if (!tree_) return local_->epoch(coefficients, batches);
  std::vector<double> held(coefficients.begin(), coefficients.end());
  for (const Index batch : batches.order) {
    const auto [range, step] = batches.at(batch, shape_.count());
    step.apply_all(held, ask<&LocalPasses::gradient>(held, true, range), shape_.predictors());
  }
  return held;
}

}  // namespace linreg
