// Factors whose effects are absorbed, and what follows from their codes alone.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/table.hpp"
#include "runtime/team.hpp"

namespace fastls::effects {

// Row i has the level codes[i], which is below `levels`. Each level has a constant of its own if `constant`,
// and then a slope for each of `slopes`. It owns no data.
struct Factor {
  const std::int32_t* codes = nullptr;
  Index levels = 0;
  std::vector<Column> slopes = {};
  bool constant = true;

  // The parameters of one level.
  Index width() const { return constant + static_cast<Index>(slopes.size()); }
};

// Whether every code lies from zero up to `levels`.
bool codes_below(const std::int32_t* codes, Index rows, Index levels);

// Clears kept[i] for each row that is the only kept one in a level, until no such row is left: its own effect
// would fit it exactly. A row with kept[i] = 2 stands for several, and is never alone. Returns how many rows
// it dropped.
Index drop_singletons(const std::vector<Factor>& factors, Index rows, std::uint8_t* kept, Team& team);

// The groups of two factors' levels that rows connect. Only within one is the sum of two effects identified.
struct ConnectedGroups {
  Index count = 0;
  std::vector<std::int32_t> first, second;  // Each level's group. It means nothing for a level with no rows.
};

// Of the rows with a positive weight. Null weights are ones.
ConnectedGroups connected_groups(const Factor& first, const Factor& second, Index rows, const double* weights,
                                 Team& team);

}  // namespace fastls::effects
