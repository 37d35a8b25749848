// Views of matrices that fit in a core's cache, and their product.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "vectors.h"

// It owns nothing. Wherever vectors are used, each row has room for whole ones.
struct Matrix {
  float* data = nullptr;
  int rows = 0, columns = 0;
  ptrdiff_t stride = 0;  // From one row to the next.

  explicit operator bool() const { return data != nullptr; }
  float* operator[](int row) const { return data + row * stride; }

  Floats at(int row, int column) const { return place(row, column)->value; }
  void put(int row, int column, Floats value) const { place(row, column)->value = value; }
  void add(int row, int column, Floats term) const { put(row, column, at(row, column) + term); }

  Matrix some_rows(int first, int count) const { return {(*this)[first], count, columns, stride}; }
  Matrix some_columns(int first, int count) const { return {data + first, rows, count, stride}; }
  Matrix repeated() const { return {data, rows, columns, 0}; }  // Every row is the first.

  template <typename Function>
  void for_each_vector(Function function) const {
    for (int row = 0; row < rows; row++) {
      for (int column = 0; column < columns; column += kLanes) function(row, column);
    }
  }

  // Copies `source`, or zeros if there is none.
  void set(Matrix source) const {
    for_each_vector([&](int i, int j) { put(i, j, source ? source.at(i, j) : Floats{}); });
  }

  void clear() const { set({}); }

  // The rows of `source` are of whole vectors. Columns past its last row become zero.
  void set_transposed(Matrix source) const {
    for (int j = 0; j < columns; j += kLanes) {
      for (int i = 0; i < rows; i += kLanes) {
        Floats square[kLanes];
#pragma GCC unroll 16
        for (int k = 0; k < kLanes; k++) {
          square[k] = j + k < source.rows ? source.at(j + k, i) : Floats{};
        }
        transpose(square);
#pragma GCC unroll 16
        for (int k = 0; k < kLanes; k++) put(i + k, j, square[k]);
      }
    }
  }

  void add_column_sums(Matrix source) const {
    source.for_each_vector([&](int i, int j) { add(0, j, source.at(i, j)); });
  }

 private:
  // A vector may start at any float. Clang takes a plain reference to one to be aligned.
  struct [[gnu::packed]] Unaligned {
    Floats value;
  };
  Unaligned* place(int row, int column) const {
    return reinterpret_cast<Unaligned*>((*this)[row] + column);
  }
};

// Memory for one matrix at a time. Declared thread_local, it stays in its core's cache.
class Scratch {
 public:
  Matrix operator()(int rows, int columns) {
    int vectors = whole_vectors(columns) / kLanes;
    // Rows that lie a power of two apart would crowd into a few of the cache's sets.
    if (vectors % (4 * kVectorsInLine) == 0) vectors += kVectorsInLine;
    storage_.resize(std::max(storage_.size(), static_cast<size_t>(rows) * vectors + 1));
    return {storage_.data()->lanes, rows, columns, static_cast<ptrdiff_t>(vectors) * kLanes};
  }

 private:
  static constexpr int kVectorsInLine = 64 / sizeof(Floats);
  struct alignas(sizeof(Floats)) Slot {
    float lanes[kLanes];
  };
  std::vector<Slot> storage_;
};

struct AddProduct {
  static Floats apply(Floats total, Floats a, Floats b) { return total + a * b; }
};

// Computes `out` in tiles whose sums stay in registers.
template <bool TransposeLeft, typename Add = AddProduct>
struct Product {
  Matrix out, left, right, addend;

  template <int Rows, int Vectors>
  void tile(int row, int column) const {
    Floats sums[Rows][Vectors] = {};
    for (int i = 0; i < Rows; i++) {  // A large `out` is not in cache.
      for (int j = 0; j < Vectors; j++) __builtin_prefetch(&out[row + i][column + j * kLanes], 1);
    }
#pragma GCC unroll 2
    for (int k = 0; k < right.rows; k++) {
#pragma GCC unroll 16
      for (int i = 0; i < Rows; i++) {
        const Floats factor = splat(TransposeLeft ? left[k][row + i] : left[row + i][k]);
#pragma GCC unroll 16
        for (int j = 0; j < Vectors; j++) {
          sums[i][j] = Add::apply(sums[i][j], factor, right.at(k, column + j * kLanes));
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < Rows; i++) {
#pragma GCC unroll 16
      for (int j = 0; j < Vectors; j++) {
        if (addend) sums[i][j] += addend.at(row + i, column + j * kLanes);
        out.put(row + i, column + j * kLanes, sums[i][j]);
      }
    }
  }

  template <int Rows, int Vectors>
  void rows_from(int row, int column) const {
    for (; row + Rows <= out.rows; row += Rows) tile<Rows, Vectors>(row, column);
    if constexpr (Rows > 1) rows_from<Rows - 1, Vectors>(row, column);
  }

  template <int Vectors = kRegisters / 8>
  void columns_from(int column) const {
    for (; column + (Vectors - 1) * kLanes < out.columns; column += Vectors * kLanes) {
      rows_from<(Vectors == kRegisters / 8 ? 6 : 8), Vectors>(0, column);
    }
    if constexpr (Vectors > 1) columns_from<Vectors / 2>(column);
  }
};

// out = left @ right + addend. The addend is optional, and may be `out` itself.
inline void multiply(Matrix out, Matrix left, Matrix right, Matrix addend = {}) {
  Product<false>{out, left, right, addend}.columns_from(0);
}

// out += left.T @ right
inline void add_transposed_product(Matrix out, Matrix left, Matrix right) {
  Product<true>{out, left, right, out}.columns_from(0);
}
