// Arithmetic on as many floats at once as the instruction set that this is compiled for allows.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

using Floats [[gnu::vector_size(4 * kLanes)]] = float;
using Bits [[gnu::vector_size(4 * kLanes)]] = uint32_t;

inline int whole_vectors(int size) { return (size + kLanes - 1) / kLanes * kLanes; }

inline Floats splat(float x) { return x - Floats{}; }

inline Bits lane_numbers() {
  Bits numbers{};
  for (int lane = 0; lane < kLanes; lane++) numbers[lane] = lane;
  return numbers;
}

// Takes lanes from `a` and `b` in turn, starting at lane `First` of each.
template <int First, size_t... Lane>
inline Floats interleave(Floats a, Floats b, std::index_sequence<Lane...> /*lanes*/) {
  return Floats{(Lane % 2 ? b : a)[First + Lane / 2]...};
}

template <int Round = 1>
[[gnu::always_inline]] inline void transpose(Floats (&rows)[kLanes]) {
  constexpr auto kAll = std::make_index_sequence<kLanes>();
  Floats mixed[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; i += 2) {
    mixed[i] = interleave<0>(rows[i / 2], rows[(i + kLanes) / 2], kAll);
    mixed[i + 1] = interleave<kLanes / 2>(rows[i / 2], rows[(i + kLanes) / 2], kAll);
  }
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; i++) rows[i] = mixed[i];
  if constexpr (2 * Round < kLanes) transpose<2 * Round>(rows);
}

constexpr auto larger = [](auto a, auto b) { return a > b ? a : b; };

// Combines one half of the lanes with the other, until one lane is left.
template <int Lanes = kLanes, typename Vector, typename Combine>
inline float fold(const Vector& x, Combine combine) {
  if constexpr (Lanes == 2) {
    return combine(x[0], x[1]);
  } else {
    typedef float Half __attribute__((vector_size(2 * Lanes)));  // NOLINT: GCC needs a typedef.
    Half halves[2];
    std::memcpy(halves, &x, sizeof halves);
    return fold<Lanes / 2>(combine(halves[0], halves[1]), combine);
  }
}

inline float sum(Floats x) {
  return fold(x, [](auto a, auto b) { return a + b; });
}

// For x up to 87, as a power of two times a polynomial. The relative error is about 2e-7.
inline Floats exp(Floats x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves a whole number in the lowest bits.
  x = larger(splat(-80), x);
  const Floats rounded = x * 1.44269504f + kRounder, rest = x - (rounded - kRounder) * 0.69314718f;
  Floats power = splat(0.00829031476f);
  for (const float term : {0.0418979311f, 0.166676362f, 0.499991495f, 0.999999707f, 1.f}) {
    power = power * rest + term;
  }
  return reinterpret_cast<Floats>(reinterpret_cast<Bits>(power) +
                                  (reinterpret_cast<Bits>(rounded) << 23));
}

inline Floats sigmoid(Floats x) { return 1 / (1 + exp(-larger(splat(-80), x))); }

inline Floats tanh(Floats x) { return 2 * sigmoid(2 * x) - 1; }
