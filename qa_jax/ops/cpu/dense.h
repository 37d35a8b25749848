// residual + dropout(relu(depthwise(norm(x)) @ kernel + bias)), where each part is optional, and
// GELU may take the norm's place. A text goes through them all while it is in cache, and its
// padding is skipped.
#pragma once

#include <cmath>

#include "bfloat16.h"
#include "call.h"
#include "gelu.h"

struct Dense {
  Call& call;
  Array x = call.input(), residual = call.input(), lengths = call.input();
  Array seeds = call.input(), gains = call.input();
  Matrix kernel = call.input()[0], bias = call.input()[0];
  Matrix scale = call.input()[0], shift = call.input()[0], taps = call.input()[0];
  bool relu = call.setting<bool>("relu"), rounds = call.setting<bool>("rounds");
  bool after_gelu = call.setting<bool>("after_gelu");
  float epsilon = call.setting<float>("epsilon");
  uint32_t least_kept = call.setting<uint32_t>("least_kept");

  // What the product's left side was made from. Making it again is quicker than fetching it.
  struct Stages {
    Matrix unit, inverse_deviation;
    Matrix normed;  // Between rows of zeros, as far as the taps reach.
    Matrix mixed;
  };

  float gain(int row) const { return gains ? gains.values<float>()[row] : 1; }

  // A row that skips the layer is all padding to it.
  int length(int row) const {
    return gain(row) == 0 ? 0 : std::clamp(lengths.values<int32_t>()[row], 0, x.size(-2));
  }

  // Multiplies by the row's gain, and drops what dropout.py would.
  Floats with_dropout(Floats values, float gain, uint32_t seed, uint32_t index) const {
    Bits hash = seed + index * 0x9E3779B9u + lane_numbers() * 0x9E3779B9u;
    hash = (hash ^ (hash >> 16)) * 0x85EBCA6Bu;
    hash = (hash ^ (hash >> 13)) * 0xC2B2AE35u;
    return hash >= least_kept ? values * gain : 0;
  }

  Stages prepare(Matrix text) const {
    if (!scale) return {{}, {}, {}, after_gelu ? gelu(text) : text};
    thread_local Scratch scratch[4];
    const int length = text.rows, width = text.columns, reach = taps.rows / 2;
    const Matrix unit = scratch[0](length, width), inverse = scratch[1](1, length);
    const Matrix padded = scratch[2](length + 2 * reach, width);
    const Matrix normed = padded.some_rows(reach, length);
    for (int i = 0; i < length; i++) {
      Floats total{}, squares{};
      for (int j = 0; j < width; j += kLanes) total += text.at(i, j);
      const float mean = sum(total) / static_cast<float>(width);
      for (int j = 0; j < width; j += kLanes) {
        const Floats centred = text.at(i, j) - mean;
        unit.put(i, j, centred);
        squares += centred * centred;
      }
      inverse[0][i] = 1 / std::sqrt(sum(squares) / static_cast<float>(width) + epsilon);
    }
    unit.for_each_vector([&](int i, int j) {
      const Floats scaled = unit.at(i, j) * inverse[0][i];
      unit.put(i, j, scaled);
      normed.put(i, j, scaled * scale.at(0, j) + shift.at(0, j));
    });
    if (!taps) return {unit, inverse, padded, normed};
    const Matrix mixed = scratch[3](length, width);
    convolve(mixed, padded, taps, reach);
    return {unit, inverse, padded, mixed};
  }

  // The text starts at row `before` of `padded`, and the rows around it are cleared here.
  static void convolve(Matrix out, Matrix padded, Matrix taps, int before) {
    padded.some_rows(0, before).clear();
    padded.some_rows(before + out.rows, taps.rows - 1 - before).clear();
    out.for_each_vector([&](int i, int j) {
      Floats total{};
      for (int tap = 0; tap < taps.rows; tap++) total += padded.at(i + tap, j) * taps.at(tap, j);
      out.put(i, j, total);
    });
  }

  // Copies `source`, or zeros, to the rows from `length` on.
  static void set_padding(Matrix out, Matrix source, int length) {
    const int count = out.rows - length;
    out.some_rows(length, count).set(source ? source.some_rows(length, count) : source);
  }

  void forward() const {
    const Array outputs = call.output();
    const Factor weights(kernel, rounds);
    call.parallel_for(x.size(-3), [&](int row) {
      const Matrix y = outputs[row].some_rows(0, length(row)), around = residual[row];
      weights.multiply_into(y, prepare(x[row].some_rows(0, y.rows)).mixed, bias.repeated());
      const float row_gain = gain(row);
      const uint32_t seed = seeds ? seeds.values<uint32_t>()[row] : 0;
      if (relu || around) {
        y.for_each_vector([&](int i, int j) {
          Floats update = relu ? larger(Floats{}, y.at(i, j)) : y.at(i, j);
          if (seeds) update = with_dropout(update, row_gain, seed, i * y.columns + j);
          y.put(i, j, around ? around.at(i, j) + update : update);
        });
      }
      set_padding(outputs[row], around, y.rows);
    });
  }

  // One share of the rows' gradients for the weights.
  struct Gradients {
    Matrix kernel, bias, scale, shift, taps;
  };

  void backward() const {
    const Factor transposed = Factor::transposed(kernel, rounds);
    const Array outputs = call.input(), d_outputs = call.input(), d_bypass = call.input();
    const Array d_inputs = call.output(), d_kernel = call.output(), d_bias = call.output();
    const Array d_scale = call.output(), d_shift = call.output(), d_taps = call.output();
    const int shares = (kernel ? d_kernel : d_scale).size(-3);
    call.parallel_for(shares, [&](int share) {
      const Gradients d{d_kernel[share], d_bias[share], d_scale[share], d_shift[share],
                        d_taps[share]};
      for (const Matrix& total : {d.kernel, d.bias, d.scale, d.shift, d.taps}) total.clear();
      for (int row = share; row < x.size(-3); row += shares) {
        const Matrix d_x = d_inputs[row].some_rows(0, length(row));
        const Matrix d_product = undo_finish(row, outputs[row], d_outputs[row]);
        const Stages stages = prepare(x[row].some_rows(0, d_x.rows));
        if (bias) d.bias.add_column_sums(d_product);
        if (kernel) add_transposed_product(d.kernel, stages.mixed, d_product, rounds);
        if (scale) {
          undo_prepare(d_x, d_bypass[row], d_product, transposed, stages, d);
        } else {
          transposed.multiply_into(d_x, d_product, d_bypass[row]);
          if (after_gelu) undo_gelu(d_x, x[row]);  // Such a layer has no bypass.
        }
        set_padding(d_inputs[row], d_bypass[row], d_x.rows);
      }
    });
    for (const Array& stack : {d_kernel, d_bias, d_scale, d_shift, d_taps}) call.add_up(stack);
  }

  // The gradient for the product.
  Matrix undo_finish(int row, Matrix y, Matrix d_y) const {
    if (!relu && !seeds) return d_y.some_rows(0, length(row));
    thread_local Scratch scratch;
    const Matrix d_product = scratch(length(row), d_y.columns), around = residual[row];
    const float row_gain = gain(row);
    const uint32_t seed = seeds ? seeds.values<uint32_t>()[row] : 0;
    d_product.for_each_vector([&](int i, int j) {
      if (relu) {  // Wherever the ReLU or the dropout gave zero, the output is the residual.
        const Floats unchanged = around ? around.at(i, j) : Floats{};
        d_product.put(i, j, y.at(i, j) != unchanged ? d_y.at(i, j) * row_gain : 0);
      } else {
        d_product.put(i, j, with_dropout(d_y.at(i, j), row_gain, seed, i * d_y.columns + j));
      }
    });
    return d_product;
  }

  void undo_prepare(Matrix d_x, Matrix d_bypass, Matrix d_product, const Factor& transposed,
                    const Stages& stages, const Gradients& d) const {
    thread_local Scratch scratch[2];
    const int length = d_x.rows, width = d_x.columns, reach = taps.rows / 2;
    const Matrix padded = scratch[0](length + 2 * reach, width), unit = stages.unit;
    // An even number of taps reaches a row further back than ahead. The gradient mirrors that.
    const int before = (taps.rows - 1) / 2;
    const Matrix d_mixed = padded.some_rows(before, length);
    const Matrix d_normed = taps ? scratch[1](length, width) : d_mixed;
    transposed.multiply_into(d_mixed, d_product);
    if (taps) {
      convolve(d_normed, padded, {taps[taps.rows - 1], taps.rows, width, -taps.stride}, before);
      d_mixed.for_each_vector([&](int i, int j) {
        for (int tap = 0; tap < taps.rows; tap++) {
          d.taps.add(tap, j, d_mixed.at(i, j) * stages.normed.at(i + tap, j));
        }
      });
    }
    for (int i = 0; i < length; i++) {
      Floats levels{}, alongs{};
      for (int j = 0; j < width; j += kLanes) {
        d.shift.add(0, j, d_normed.at(i, j));
        d.scale.add(0, j, d_normed.at(i, j) * unit.at(i, j));
        const Floats d_unit = d_normed.at(i, j) * scale.at(0, j);
        d_normed.put(i, j, d_unit);
        levels += d_unit;
        alongs += d_unit * unit.at(i, j);
      }
      const float level = sum(levels) / static_cast<float>(width);
      const float along = sum(alongs) / static_cast<float>(width);
      for (int j = 0; j < width; j += kLanes) {
        const Floats centred = d_normed.at(i, j) - level - unit.at(i, j) * along;
        const Floats bypassed = d_bypass ? d_bypass.at(i, j) : Floats{};
        d_x.put(i, j, centred * stages.inverse_deviation[0][i] + bypassed);
      }
    }
  }
};
