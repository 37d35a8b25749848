// x @ kernel + bias in bfloat16, for a kernel too large for a core's cache. Padding is skipped.
// The cores share out the kernel's columns, where those of dense.h share out the texts.
#pragma once

#include "bfloat16.h"
#include "call.h"
#include "gelu.h"

struct LargeDense {
  static constexpr int kPanel = 64;  // Columns. Both sizes of the kernel are multiples of this.

  Call& call;
  Array x = call.input(), lengths = call.input();
  Matrix kernel = call.input()[0], bias = call.input()[0];
  int texts = x.size(-3);
  bool after_gelu = call.setting<bool>("after_gelu");

  int length(int text) const { return std::clamp(lengths.values<int32_t>()[text], 0, x.size(-2)); }

  Matrix real(const Array& all, int text) const { return all[text].some_rows(0, length(text)); }
  Matrix left_side(int text) const { return after_gelu ? gelu(real(x, text)) : real(x, text); }

  // Where each text starts once they lie end to end, `together` tokens to a row; then their end.
  std::vector<int> starts(int together) const {
    std::vector<int> rows{0};
    for (int text = 0; text < texts; text++) {
      rows.push_back(rows.back() + (length(text) + together - 1) / together);
    }
    return rows;
  }

  // out = left @ right + addend, where `left_of` gives a text's rows, and `panel_at` the panel of
  // `right` at a column. With `gelu_inputs`, the result is a gradient, and goes back through GELU.
  template <typename Left, typename Panel>
  void multiply_texts(const Array& out, int depth, Left left_of, Panel panel_at, Matrix addend,
                      const Array* gelu_inputs = nullptr) const {
    thread_local Scratch scratch;
    const std::vector<int> start = starts(1);
    const Matrix pairs = scratch(start.back(), depth / 2);
    const auto pairs_of = [&](int text) { return pairs.some_rows(start[text], length(text)); };
    call.parallel_for(texts, [&](int text) {
      pair_columns(pairs_of(text), left_of(text));
      out[text].some_rows(length(text), out.size(-2) - length(text)).clear();
    });
    const int panels = out.size(-1) / kPanel;
    const int shares = std::min(texts, (2 * call.threads() + panels - 1) / panels);
    call.parallel_for(panels * shares, [&](int task) {
      const int column = task / shares * kPanel;
      const Factor panel = panel_at(column);
      const Matrix added = addend ? addend.some_columns(column, kPanel).repeated() : addend;
      for (int text = task % shares; text < texts; text += shares) {
        const Matrix part = real(out, text).some_columns(column, kPanel);
        panel.multiply_pairs_into(part, pairs_of(text), added);
        if (gelu_inputs) undo_gelu(part, (*gelu_inputs)[text].some_columns(column, kPanel));
      }
    });
  }

  void forward() const {
    multiply_texts(
        call.output(), kernel.rows, [&](int text) { return left_side(text); },
        [&](int column) { return Factor(kernel.some_columns(column, kPanel), true); }, bias);
  }

  void backward() const {
    const Array d_y = call.input(), d_x = call.output();
    const Matrix d_kernel = call.output()[0];
    const Array d_bias = call.output();  // One for each text.
    multiply_texts(
        d_x, kernel.columns, [&](int text) { return real(d_y, text); },
        [&](int row) { return Factor::transposed(kernel.some_rows(row, kPanel), true); }, {},
        after_gelu ? &x : nullptr);

    // Both factors of the kernel's gradient are copied panel by panel, each with all its tokens.
    thread_local Scratch scratch[2];
    const std::vector<int> start = starts(2);
    const Matrix lefts = scratch[0](kernel.rows / kPanel * start.back(), kPanel);
    const Matrix rights = scratch[1](kernel.columns / kPanel * start.back(), kPanel);
    const auto panel_at = [&](Matrix panels, int column) {
      return panels.some_rows(column / kPanel * start.back(), start.back());
    };
    call.parallel_for(texts, [&](int text) {
      const int half = start[text + 1] - start[text];
      for (const auto& [panels, all] :
           {std::pair{lefts, left_side(text)}, std::pair{rights, real(d_y, text)}}) {
        for (int column = 0; column < all.columns; column += kPanel) {
          pair_rows(panel_at(panels, column).some_rows(start[text], half),
                    all.some_columns(column, kPanel));
        }
      }
      if (!bias) return;
      d_bias[text].clear();
      d_bias[text].add_column_sums(real(d_y, text));
    });
    const int down = kernel.rows / kPanel;
    call.parallel_for(kernel.columns / kPanel * down, [&](int task) {
      const int row = task % down * kPanel, column = task / down * kPanel;
      const Matrix part = d_kernel.some_rows(row, kPanel).some_columns(column, kPanel);
      Product<true, AddPairs>{part, panel_at(lefts, row), panel_at(rights, column), {}}
          .columns_from(0);
    });
  }
};
