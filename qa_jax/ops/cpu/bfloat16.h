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
inline Matrix paired(Scratch& scratch, Matrix first, Matrix second) {
  const Matrix pairs = scratch(first.rows, first.columns);
  const auto rounded = [](Floats x) { return reinterpret_cast<Bits>(x) + 0x8000u; };
  pairs.for_each_vector([&](int i, int j) {
    const Floats other = i < second.rows && j < second.columns ? second.at(i, j) : Floats{};
    pairs.put(
        i, j,
        reinterpret_cast<Floats>(rounded(first.at(i, j)) >> 16 | (rounded(other) & 0xFFFF0000u)));
  });
  return pairs;
}

// The rows from `half` on go beside those before it.
inline Matrix paired_rows(Scratch& scratch, Matrix all, int half) {
  return paired(scratch, all.some_rows(0, half), all.some_rows(half, all.rows - half));
}

// A matrix of weights, as the right side of many products. Rounded ones lie in the scratch of the
// thread that made it, so a thread may hold one at a time, which other threads only read.
class Factor {
 public:
  Factor(Matrix weights, bool rounds) : weights_(weights), rounds_(rounds) {
    thread_local Scratch scratch;
    if (rounds) weights_ = paired_rows(scratch, weights, whole_vectors(weights.rows / 2));
  }

  // out = left @ weights + addend
  void multiply_into(Matrix out, Matrix left, Matrix addend = {}) const {
    if (!rounds_) return multiply(out, left, weights_, addend);
    thread_local Scratch scratch;
    const int half = weights_.rows;
    left =
        paired(scratch, left.some_columns(0, half), left.some_columns(half, left.columns - half));
    Product<false, AddPairs>{out, left, weights_, addend}.columns_from(0);
  }

 private:
  Matrix weights_;
  bool rounds_;
};

inline void add_rounded_transposed_product(Matrix out, Matrix left, Matrix right) {
  thread_local Scratch scratch[2];
  const int half = (left.rows + 1) / 2;
  left = paired_rows(scratch[0], left, half);
  right = paired_rows(scratch[1], right, half);
  Product<true, AddPairs>{out, left, right, out}.columns_from(0);
}
