// What XLA hands to a kernel: its arrays, its settings, and threads to share the rows between.
#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "matrix.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

// A stack of matrices. An empty one stands for an argument that was left out.
class Array {
 public:
  explicit Array(ffi::AnyBuffer buffer) : buffer_(buffer) {}

  explicit operator bool() const { return buffer_.element_count() > 0; }

  // Of an axis, counted from the last as in Python. An axis that it lacks has size 1.
  int size(int axis) const {
    const auto sizes = buffer_.dimensions();
    const int index = static_cast<int>(sizes.size()) + axis;
    return index < 0 ? 1 : static_cast<int>(sizes[index]);
  }

  Matrix operator[](int index) const {
    const ptrdiff_t skipped = static_cast<ptrdiff_t>(index) * size(-2) * size(-1);
    return *this ? Matrix{values<float>() + skipped, size(-2), size(-1), size(-1)} : Matrix{};
  }

  template <typename Value>
  Value* values() const {
    return static_cast<Value*>(buffer_.untyped_data());
  }

 private:
  ffi::AnyBuffer buffer_;
};

class Call {
 public:
  Call(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
       ffi::Dictionary settings)
      : pool_(pool), inputs_(inputs), outputs_(outputs), settings_(settings) {}

  // Each gives the next array, in the order that Python lists them.
  Array input() { return Array(inputs_.get<ffi::AnyBuffer>(inputs_taken_++).value()); }
  Array output() { return Array(*outputs_.get<ffi::AnyBuffer>(outputs_taken_++).value()); }

  template <typename Value>
  Value setting(const char* name) const {
    return settings_.get<Value>(name).value();
  }

  int threads() const { return std::max(1, static_cast<int>(pool_.num_threads())); }

  // Runs task(0) to task(count - 1). This thread takes its share, and then waits only for tasks
  // that are under way, so a busy pool cannot deadlock it.
  template <typename Task>
  void parallel_for(int count, const Task& task) {
    struct Progress {
      std::atomic<int> taken{0}, finished{0};
    };
    const auto work = [progress = std::make_shared<Progress>(), count, &task](bool waits) {
      for (int index; (index = progress->taken++) < count; progress->finished++) task(index);
      while (waits && progress->finished < count) std::this_thread::yield();
    };
    for (int helper = 1; helper < std::min(count, threads()); helper++) {
      pool_.Schedule([work] { work(false); });
    }
    work(true);
  }

  // Adds a stack's matrices to its first. XLA's own sum over so short an axis is far slower.
  void add_up(const Array& stack) {
    if (!stack) return;
    const int count = stack.size(-3), rows = stack.size(-2), tasks = std::min(count, rows);
    parallel_for(tasks, [&](int task) {
      const int first = task * rows / tasks, own = (task + 1) * rows / tasks - first;
      const Matrix total = stack[0].some_rows(first, own);
      for (int index = 1; index < count; index++) {
        const Matrix term = stack[index].some_rows(first, own);
        total.for_each_vector([&](int i, int j) { total.add(i, j, term.at(i, j)); });
      }
    });
  }

 private:
  ffi::ThreadPool pool_;
  ffi::RemainingArgs inputs_;
  ffi::RemainingRets outputs_;
  ffi::Dictionary settings_;
  size_t inputs_taken_ = 0, outputs_taken_ = 0;
};
