// A bidirectional LSTM's recurrence. A task takes one direction of a few texts from end to end.
// The gates are overwritten with their activations, and those with their gradients.
#pragma once

#include "bfloat16.h"
#include "call.h"

struct Lstm {
  Call& call;
  Array lengths = call.input(), recurrent = call.input();  // The gradient's is transposed.
  int groups = call.setting<int32_t>("groups"), width = call.setting<int32_t>("width");
  bool rounds = call.setting<bool>("rounds");

  // One direction of some texts.
  struct Group {
    const int32_t* lengths;
    int first_row, rows, direction, longest;

    int position(int step) const { return direction ? longest - 1 - step : step; }

    Matrix text(const Array& both, int row) const {
      return both[first_row + row].some_columns(direction * both.size(-1) / 2, both.size(-1) / 2);
    }

    // A row for each text, or no matrix before the first step.
    Matrix at_step(const Array& both, int step) const {
      if (step < 0) return {};
      const Matrix first = text(both, 0);
      return {first[position(step)], rows, first.columns, first.rows * first.stride};
    }

    void clear_padding(const Array& both) const {
      for (int row = 0; row < rows; row++) {
        text(both, row).some_rows(longest, both.size(-2) - longest).clear();
      }
    }
  };

  template <typename Task>
  void for_each_group(const Array& gates, const Task& task) const {
    call.parallel_for(2 * groups, [&](int index) {
      const int batch = gates.size(-3), first = index / 2 * batch / groups;
      const int rows = (index / 2 + 1) * batch / groups - first;
      const int32_t* own = lengths.values<int32_t>() + first;
      const int longest = std::clamp(*std::max_element(own, own + rows), 0, gates.size(-2));
      task(index, Group{own, first, rows, index % 2, longest});
    });
  }

  void forward() const {
    const Array gates = call.output(), hidden = call.output(), cells = call.output();
    for_each_group(gates, [&](int /*index*/, const Group& group) {
      const Factor weights(recurrent[group.direction], rounds);
      group.clear_padding(hidden);
      for (int step = 0; step < group.longest; step++) {
        const Matrix gate = group.at_step(gates, step), out = group.at_step(hidden, step);
        const Matrix cell = group.at_step(cells, step), before = group.at_step(cells, step - 1);
        if (step) weights.multiply_into(gate, group.at_step(hidden, step - 1), gate);
        out.for_each_vector([&](int i, int j) {
          // The backward direction meets padding first, and must leave it with an empty state.
          if (group.position(step) >= group.lengths[i]) {
            out.put(i, j, Floats{});
            cell.put(i, j, Floats{});
            return;
          }
          const Floats write = sigmoid(gate.at(i, j)), forget = sigmoid(gate.at(i, width + j));
          const Floats update = tanh(gate.at(i, 2 * width + j));
          const Floats output = sigmoid(gate.at(i, 3 * width + j));
          const Floats state = write * update + (before ? forget * before.at(i, j) : Floats{});
          set_gates(gate, i, j, write, forget, update, output);
          cell.put(i, j, state);
          out.put(i, j, output * tanh(state));
        });
      }
    });
  }

  void backward() const {
    const Array hidden = call.input(), cells = call.input(), d_outputs = call.input();
    const Array gates = call.output(), d_recurrent = call.output();  // One for each group.
    for_each_group(gates, [&](int index, const Group& group) {
      thread_local Scratch scratch[2];
      const Matrix d_hidden = scratch[0](group.rows, width), d_cell = scratch[1](group.rows, width);
      const Factor transposed(recurrent[group.direction], rounds);
      d_hidden.clear();
      d_cell.clear();
      group.clear_padding(gates);
      for (int step = group.longest - 1; step >= 0; step--) {
        const Matrix gate = group.at_step(gates, step), d_out = group.at_step(d_outputs, step);
        const Matrix cell = group.at_step(cells, step), before = group.at_step(cells, step - 1);
        d_cell.for_each_vector([&](int i, int j) {
          if (group.position(step) >= group.lengths[i]) {
            set_gates(gate, i, j, Floats{}, Floats{}, Floats{}, Floats{});
            return;
          }
          const Floats write = gate.at(i, j), forget = gate.at(i, width + j);
          const Floats update = gate.at(i, 2 * width + j), output = gate.at(i, 3 * width + j);
          const Floats squashed = tanh(cell.at(i, j)), d_h = d_hidden.at(i, j) + d_out.at(i, j);
          const Floats d_c = d_cell.at(i, j) + d_h * output * (1 - squashed * squashed);
          set_gates(gate, i, j, d_c * update * write * (1 - write),
                    before ? d_c * before.at(i, j) * forget * (1 - forget) : Floats{},
                    d_c * write * (1 - update * update), d_h * squashed * output * (1 - output));
          d_cell.put(i, j, d_c * forget);
        });
        transposed.multiply_into(d_hidden, gate);
      }

      const Matrix total = d_recurrent[index / 2].some_rows(group.direction * width, width);
      total.clear();
      for (int row = 0; row < group.rows; row++) {
        const int pairs = std::clamp(group.lengths[row], 1, gates.size(-2)) - 1;
        add_transposed_product(total, group.text(hidden, row).some_rows(group.direction, pairs),
                               group.text(gates, row).some_rows(1 - group.direction, pairs),
                               rounds);
      }
    });
    call.add_up(d_recurrent);
  }

  void set_gates(Matrix gate, int i, int j, Floats write, Floats forget, Floats update,
                 Floats output) const {
    gate.put(i, j, write);
    gate.put(i, width + j, forget);
    gate.put(i, 2 * width + j, update);
    gate.put(i, 3 * width + j, output);
  }
};
