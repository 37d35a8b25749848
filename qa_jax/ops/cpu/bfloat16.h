// Products of matrices rounded to bfloat16, two numbers to a float's place, and summed in float32.
#pragma once

#include "matrix.h"

// Adds the products of both halves of each lane.
struct AddPairs {
  static Floats apply(Floats total, Floats a, Floats b) {
#if defined(__AVX512F__) && __has_include(<avx512bf16intrin.h>)
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
#else  // No quicker than float32, but it lets any processor test the rest.
    const auto half = [](Floats x, int shift) {
      return reinterpret_cast<Floats>(reinterpret_cast<Bits>(x) << shift & 0xFFFF0000u);
    };
    return total + half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16);
#endif
  }
};

// Each number of `first`, beside that of `second` or, where `second` is too small, beside zero.
inline void pair(Matrix pairs, Matrix first, Matrix second) {
  const auto rounded = [](Floats x) { return reinterpret_cast<Bits>(x) + 0x8000u; };
  pairs.for_each_vector([&](int i, int j) {
    const Floats other = i < second.rows && j < second.columns ? second.at(i, j) : Floats{};
    pairs.put(
        i, j,
        reinterpret_cast<Floats>(rounded(first.at(i, j)) >> 16 | (rounded(other) & 0xFFFF0000u)));
  });
}

// The rows that `pairs` has no room for go beside the first ones.
inline void pair_rows(Matrix pairs, Matrix all) {
  pair(pairs, all, all.some_rows(pairs.rows, all.rows - pairs.rows));
}

inline void pair_columns(Matrix pairs, Matrix all) {
  pair(pairs, all, all.some_columns(pairs.columns, all.columns - pairs.columns));
}

inline Matrix paired_rows(Scratch& scratch, Matrix all, int half) {
  const Matrix pairs = scratch(half, all.columns);
  pair_rows(pairs, all);
  return pairs;
}

// The right side of some products. A rounded or transposed one lies in the scratch of the thread
// that made it, so a thread may hold one at a time, which other threads only read.
class Factor {
 public:
  Factor(Matrix weights, bool rounds) : weights_(weights), rounds_(rounds) {
    thread_local Scratch scratch;
    // Only a left side in scratch memory has part of a vector, and room to be read past its end.
    const int half = (weights.rows + 1) / 2;
    const bool is_whole = weights.rows % kLanes == 0;
    if (!rounds || !weights) return;
    weights_ = paired_rows(scratch, weights, is_whole ? whole_vectors(half) : half);
  }

  static Factor transposed(Matrix weights, bool rounds) {
    thread_local Scratch scratch[2];
    if (!weights) return {{}, false};
    if (rounds) {
      const Matrix pairs = scratch[0](weights.rows, whole_vectors(weights.columns / 2));
      pair_columns(pairs, weights);
      weights = pairs;
    }
    Factor factor(scratch[1](weights.columns, weights.rows), false);
    factor.weights_.set_transposed(weights);
    factor.rounds_ = rounds;
    return factor;
  }

  // out = left @ weights + addend. With no weights, `left` is copied, and nothing is added.
  void multiply_into(Matrix out, Matrix left, Matrix addend = {}) const {
    if (!weights_) return out.set(left);
    if (!rounds_) return multiply(out, left, weights_, addend);
    thread_local Scratch scratch;
    const Matrix pairs = scratch(left.rows, weights_.rows);
    pair_columns(pairs, left);
    multiply_pairs_into(out, pairs, addend);
  }

  void multiply_pairs_into(Matrix out, Matrix pairs, Matrix addend) const {
    Product<false, AddPairs>{out, pairs, weights_, addend}.columns_from(0);
  }

 private:
  Matrix weights_;
  bool rounds_;
};

// out += left.T @ right
inline void add_transposed_product(Matrix out, Matrix left, Matrix right, bool rounds) {
  if (!rounds) return add_transposed_product(out, left, right);
  thread_local Scratch scratch[2];
  const int half = (left.rows + 1) / 2;
  left = paired_rows(scratch[0], left, half);
  right = paired_rows(scratch[1], right, half);
  Product<true, AddPairs>{out, left, right, out}.columns_from(0);
}
