#include "linear/penalised/active_set.hpp"

namespace fastls {
namespace {

// A round lets in this many features, and one more for each two that are active. With more, correlated
// features enter only to leave again.
constexpr Index kLeastEntering = 4;
// The working set has this many features that are out, and two more for each that is active.
constexpr Index kLeastWorking = 128;
// Rounding could make the method cycle. No problem needs this many rounds, and so many for each active
// feature.
constexpr Index kSpareRounds = 200, kRoundsForFeature = 10;
// In a penalised fit, a pivot above this share of its column is clear of the errors of those that cancel it.
constexpr double kClearPivot = 1e-6;

// The `count` features of the highest scores, highest first if they are to be `sorted`.
std::vector<Index> best_of(std::vector<std::pair<double, Index>>& scored, Index count, bool sorted) {
  const auto end = scored.begin() + std::min(count, static_cast<Index>(scored.size()));
  const auto before = [](const auto& a, const auto& b) {
    return a.first > b.first || (a.first == b.first && a.second < b.second);
  };
  std::nth_element(scored.begin(), end, scored.end(), before);
  if (sorted) std::sort(scored.begin(), end, before);
  std::vector<Index> features;
  for (auto each = scored.begin(); each != end; ++each) features.push_back(each->second);
  return features;
}

}  // namespace

template <class T>
ActiveSet<T>::ActiveSet(const Quadratic<T>& quadratic, Index target, bool positive, Index most_active,
                        Team& team)
    : quadratic_(quadratic),
      columns_(quadratic.columns),
      target_(target),
      most_active_(most_active),
      positive_(positive),
      team_(team),
      scaled_(columns_, target, penalty_),
      states_(columns_.features, State::out),
      gradient_(columns_.features) {
  measure(true);
}

template <class T>
Ending ActiveSet<T>::solve(Penalty penalty) {
  steps_ = 0;
  // The present solution is optimal for an l1 of `start` times the new one.
  const ScaledPenalty scaled(columns_, target_, penalty);
  double start = 0;
  for (Index j = 0; j < columns_.features && penalty.l1 > 0 && u_.size() == 0; ++j) {
    const auto pull = static_cast<double>(gradient_[j]);
    start = std::max(start, (positive_ ? pull : std::abs(pull)) / scaled.l1(j));
  }
  if (u_.size() > 0 && penalty.l1 > 0) start = penalty_.l1 / penalty.l1;
  for (const double factor : stages_of(start)) {
    if (optimise({penalty.l1 * factor, penalty.l2}) == Ending::too_large) return Ending::too_large;
  }
  return optimise(penalty);
}

template <class T>
Ending ActiveSet<T>::optimise(Penalty penalty) {
  set_penalty(penalty);
  choose_working_set();
  // What was roughly within the last l1 may not be within this one.
  if (quadratic_.screens && balanced()) measure(false);
  for (Index round = 0; round < kSpareRounds + kRoundsForFeature * u_.size(); ++round) {
    team_.poll();
    std::vector<Index> entering;
    if (balanced()) {
      entering = violators();
      if (entering.empty() && measured_all_) return certified() ? Ending::optimal : Ending::imprecise;
      if (entering.empty()) {
        measure(true);
        if (!violators().empty()) choose_working_set();
        continue;
      }
      if (u_.size() >= most_active_) return Ending::too_large;
      const Index before = u_.size();
      enter(entering);
      if (u_.size() == before) continue;
    }
    descend();
    measure(false);
  }
  if (!measured_all_) measure(true);
  return Ending::imprecise;
}

template <class T>
void ActiveSet<T>::set_penalty(Penalty penalty) {
  const bool same_matrix = penalty.l2 == penalty_.l2;
  penalty_ = penalty, scaled_ = ScaledPenalty(columns_, target_, penalty);
  for (const Index j : std::exchange(barred_, {})) states_[j] = State::out;
  if (same_matrix || u_.size() == 0) return;
  std::vector<double> least, l2;
  for (const Index j : u_.features)
    least.push_back(kFloor * square(columns_[j].norm)), l2.push_back(scaled_.l2(j));
  factor_.refactor([&](Index i, Index j) { return i == j ? gram_[i][0] + l2[i] : gram_[i][j - i]; }, least,
                   team_);
}

template <class T>
void ActiveSet<T>::measure(bool all) {
  measured_all_ = all || working_.empty();
  rss_ =
      quadratic_.measure(target_, u_, scaled_, measured_all_ ? nullptr : &working_, gradient_.data(), team_);
  magnitude_ = magnitude_of(columns_, target_, u_);
}

// Of a feature that is out: how far its gradient is past l1.
template <class T>
double ActiveSet<T>::violation(Index j) const {
  const bool up = positive_ || static_cast<double>(gradient_[j]) > 0;
  const double l1 = scaled_.l1(j);
  return l1 < HUGE_VAL ? static_cast<double>((up ? gradient_[j] : -gradient_[j]) - l1) : -HUGE_VAL;
}

// Of an active feature: g_j − l2_j u_j − l1_j · sign.
template <class T>
T ActiveSet<T>::imbalance(Index place) const {
  const Index j = u_.features[place];
  return gradient_[j] - u_.values[place] * scaled_.l2(j) - scaled_.l1(j) * signs_[place];
}

template <class T>
bool ActiveSet<T>::balanced() const {
  for (Index i = 0; i < u_.size(); ++i) {
    if (!(std::abs(static_cast<double>(imbalance(i))) <= tolerance(u_.features[i]))) return false;
  }
  return true;
}

// Those that would gain the most on their own, of the features just measured.
template <class T>
std::vector<Index> ActiveSet<T>::violators() const {
  std::vector<std::pair<double, Index>> scored;
  const Index count = measured_all_ ? columns_.features : static_cast<Index>(working_.size());
  for (Index place = 0; place < count; ++place) {
    const Index j = measured_all_ ? place : working_[place];
    if (const double past = violation(j); past > 0 && states_[j] == State::out && past > tolerance(j))
      scored.emplace_back(past / columns_[j].norm, j);
  }
  return best_of(scored, kLeastEntering + u_.size() / 2, true);
}

// The active features, and those nearest to entering by the gradient of all. Empty stands for all.
template <class T>
void ActiveSet<T>::choose_working_set() {
  const Index count = kLeastWorking + 2 * u_.size();
  working_.clear();
  if (!quadratic_.screens || 2 * (count + u_.size()) > columns_.features) return;
  std::vector<std::pair<double, Index>> scored;
  scored.reserve(columns_.features);
  for (Index j = 0; j < columns_.features; ++j) {
    if (states_[j] == State::out && columns_[j].norm > 0) {
      const double past = violation(j);
      scored.emplace_back((past > 0 && past <= tolerance(j) ? 0 : past) / columns_[j].norm, j);
    }
  }
  working_ = best_of(scored, count, false);
  working_.insert(working_.end(), u_.features.begin(), u_.features.end());
  working_.insert(working_.end(), barred_.begin(), barred_.end());
  std::sort(working_.begin(), working_.end());
}

template <class T>
void ActiveSet<T>::enter(const std::vector<Index>& features) {
  const Index before = u_.size();
  for (const Index j : features) {
    team_.poll();
    const bool first = u_.size() == before;
    if (admit(j, first) || !first) continue;
    states_[j] = State::barred;
    barred_.push_back(j);
  }
}

// A feature that the active ones span enters only as the `first` of its round, with a pivot at the level of
// the noise. The step then runs along the null direction, which lowers ‖u‖₁, until another feature leaves.
template <class T>
bool ActiveSet<T>::admit(Index j, bool first) {
  const Index size = u_.size();
  std::vector<T> products(size + 1);
  u_.features.push_back(j);
  quadratic_.products(j, u_.features, products.data());
  u_.features.pop_back();
  std::vector<T> above = products;
  factor_.forward(above.data());
  T pivot = products[size] + scaled_.l2(j) - dot(above.data(), above.data(), size);

  const bool penalised = penalty_.l1 > 0 || penalty_.l2 > 0;
  if (!penalised || !(static_cast<double>(pivot) > kClearPivot * square(columns_[j].norm))) {
    const auto absent = [&](Index i) {
      return kFloor * square(columns_[i].norm) + (penalised ? 0 : columns_[i].rounding);
    };
    std::vector<T> coef = above;
    factor_.backward(coef.data());
    double least = absent(j), doubt = noise(j);
    for (Index i = 0; i < size; ++i) {
      least += square(static_cast<double>(coef[i])) * absent(u_.features[i]);
      doubt += std::abs(static_cast<double>(coef[i])) * noise(u_.features[i]);
    }
    if (!(static_cast<double>(pivot) > least)) {
      if (!first || !penalised || !(violation(j) > doubt)) return false;
      pivot = least;
    }
  }

  factor_.append(above.data(), pivot);
  u_.features.push_back(j), u_.values.push_back(0.0);
  signs_.push_back(static_cast<double>(gradient_[j]) > 0 ? 1 : -1);
  states_[j] = State::active;
  gram_.emplace_back();
  for (Index i = 0; i <= size && penalty_.l2 > 0; ++i) gram_[i].push_back(products[i]);
  return true;
}

// To the optimum of the active features with their signs, less those that reach zero on the way.
template <class T>
void ActiveSet<T>::descend() {
  const bool signed_freely = !positive_ && penalty_.l1 == 0;
  const Index newest = u_.features.back();
  std::vector<T> side(u_.size());
  for (Index i = 0; i < u_.size(); ++i) side[i] = imbalance(i);
  bool reopened = false, fresh = static_cast<double>(u_.values.back()) == 0;
  for (double length = 0; length < 1 && u_.size() > 0; ++steps_) {
    team_.poll();
    std::vector<T> step = side;
    factor_.forward(step.data()), factor_.backward(step.data());
    // The share of the step at which each coefficient reaches zero.
    std::vector<double> zero_at(u_.size(), HUGE_VAL);
    for (Index i = 0; i < u_.size() && !signed_freely; ++i) {
      const double speed = -signs_[i] * static_cast<double>(step[i]);
      if (speed > 0) zero_at[i] = std::max(signs_[i] * static_cast<double>(u_.values[i]), 0.0) / speed;
    }
    length = std::min(*std::min_element(zero_at.begin(), zero_at.end()), 1.0);
    for (Index i = u_.size() - 1; i >= 0; --i) {
      u_.values[i] += step[i] * length;
      side[i] -= side[i] * length;
      if (zero_at[i] > length) continue;
      leave(i);
      side.erase(side.begin() + i);
      reopened |= length > 0;
    }
    fresh &= length == 0;
    // In exact arithmetic one of those that entered stays. If none did, rounding decided.
    if (fresh && (u_.size() == 0 || static_cast<double>(u_.values.back()) != 0)) {
      states_[newest] = State::barred, barred_.push_back(newest);
      fresh = false;
    }
  }
  if (!reopened) return;
  for (const Index j : std::exchange(barred_, {})) states_[j] = State::out;
}

template <class T>
void ActiveSet<T>::leave(Index place) {
  states_[u_.features[place]] = State::out;
  factor_.remove(place);
  for (Index i = 0; i < place && penalty_.l2 > 0; ++i) gram_[i].erase(gram_[i].begin() + (place - i));
  gram_.erase(gram_.begin() + place);
  u_.features.erase(u_.features.begin() + place), u_.values.erase(u_.values.begin() + place);
  signs_.erase(signs_.begin() + place);
}

// Whether the promise holds whatever the errors of the gradient. Nothing is more precise than double-double.
template <class T>
bool ActiveSet<T>::certified() const {
  if constexpr (std::is_same_v<T, double>) {
    if (rss_ < kFloat64Cancels * square(magnitude_)) return false;
    for (Index j = 0; j < columns_.features; ++j) {
      const double past = states_[j] == State::active ? tolerance(j) : violation(j);
      if (!(past + noise(j) <= kOptimality * scaled_.l1(j))) return false;
    }
  }
  return true;
}

template class ActiveSet<double>;
template class ActiveSet<DoubleDouble>;

}  // namespace fastls
