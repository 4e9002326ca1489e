// How a pass becomes collective. Rank 0 sends its arguments down the tree, every rank runs it on its own rows, and the
// answers merge on their way back up.
#pragma once

#include <functional>

#include "data/local_passes.hpp"
#include "data/tree.hpp"

namespace linreg {

/// Answers merge by their own rule, or else add up. A rank with no rows gives an empty answer.
template <class T>
void merge_answers(T& into, const T& from) {
  if constexpr (std::is_same_v<T, DenseMatrix>) {
    if (into.empty()) {
      into = from;
    } else if (!from.empty()) {
      into.backend().run(unified::Accumulate{into.backend().hold(from), into});
    }
  } else if constexpr (requires { into.merge(from); }) {
    into.merge(from);
  } else if constexpr (requires { into.begin(); }) {
    into.resize(std::max(into.size(), from.size()));
    for (std::size_t i = 0; i < from.size(); ++i) merge_answers(into[i], from[i]);
  } else {
    into += from;
  }
}

/// Gives the backend all matrices within a value that has come from another rank.
template <class T>
void hold_matrices(Backend& backend, T& value) {
  if constexpr (std::is_same_v<T, DenseMatrix>) {
    value = backend.hold(value);
  } else if constexpr (requires { value.begin(); }) {
    for (auto& item : value) hold_matrices(backend, item);
  } else if constexpr (std::is_class_v<T>) {
    for_each_member(value, [&](auto& member) { hold_matrices(backend, member); });
  }
}

/// On rank 0, the merged answers to `work`.
template <class Work>
auto reduce_answers(LocalPasses& local, Tree& tree, Work work) {
  return tree.reduce(work, [&](auto& mine, auto theirs) {
    hold_matrices(local.backend(), theirs);
    merge_answers(mine, theirs);
  });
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

/// Likewise all arguments of a pass, which is a member of LocalPasses or a function that takes one first.
template <class Answer, class... Parameters>
auto held_arguments(Answer (LocalPasses::*)(Parameters...))
    -> std::tuple<typename Held<std::remove_cvref_t<Parameters>>::Type...>;
template <class Answer, class... Parameters>
auto held_arguments(Answer (*)(LocalPasses&, Parameters...))
    -> std::tuple<typename Held<std::remove_cvref_t<Parameters>>::Type...>;

/// What the other ranks do when rank 0 asks for `Pass`.
template <auto Pass>
void respond(LocalPasses& local, Tree& tree, Reader& request) {
  reduce_answers(local, tree, [&] {
    auto arguments = request.take<decltype(held_arguments(Pass))>();
    hold_matrices(local.backend(), arguments);
    return std::apply([&](const auto&... values) { return std::invoke(Pass, local, values...); }, arguments);
  });
}

using Responder = void (*)(LocalPasses&, Tree&, Reader&);

}  // namespace linreg
