// GELU of a product's left side. Its gradient computes it again, so that it is never stored.
#pragma once

#include "matrix.h"

struct Normal {
  Floats cumulative, density;
};

// By formula 26.2.17 of Abramowitz and Stegun, whose error is below 1e-7.
inline Normal normal_at(Floats x) {
  const Floats density = 0.39894228f * exp(-0.5f * x * x), t = 1 / (1 + 0.2316419f * larger(x, -x));
  const Floats low = 0.31938153f + t * (-0.356563782f + t * 1.781477937f);
  const Floats tail = density * t * (low + t * t * t * (-1.821255978f + t * 1.330274429f));
  return {x < 0 ? tail : 1 - tail, density};
}

inline Matrix gelu(Matrix x) {
  thread_local Scratch scratch;
  const Matrix y = scratch(x.rows, x.columns);
  y.for_each_vector(
      [&](int i, int j) { y.put(i, j, x.at(i, j) * normal_at(x.at(i, j)).cumulative); });
  return y;
}

// Turns the gradient for GELU's output into that for its input.
inline void undo_gelu(Matrix d, Matrix x) {
  d.for_each_vector([&](int i, int j) {
    const auto [cumulative, density] = normal_at(x.at(i, j));
    d.put(i, j, d.at(i, j) * (cumulative + x.at(i, j) * density));
  });
}
