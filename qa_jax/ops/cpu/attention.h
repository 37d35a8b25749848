// Self-attention, one head and a few queries at a time, so that their scores stay in cache. The
// gradient computes them again. Full attention is one segment with no memory and no distances.
#pragma once

#include <cmath>

#include "bfloat16.h"
#include "call.h"

struct Attention {
  static constexpr int kQueries = 48;

  Call& call;
  Array qkv = call.input(), lengths = call.input();
  Matrix relative = call.input()[0];  // A row for each distance, from the furthest back.
  Matrix biases = call.input()[0];    // Transformer-XL's u and v.
  int heads = call.setting<int32_t>("heads"), dim = qkv.size(-1) / 3, width = dim / heads;
  int segment = call.setting<int32_t>("segment"), memory = call.setting<int32_t>("memory");
  float scale = call.setting<float>("scale");
  // A head of one vector has no two halves to pair.
  bool rounds = call.setting<bool>("rounds") && width > kLanes;

  // One head of one text, copied so that its rows lie together.
  struct Head {
    Matrix queries, distance_queries;  // Scaled, and with their biases.
    Matrix transposed_keys, values, transposed_relative;
  };

  // Some queries of one segment, and the keys and distances that they see.
  struct Block {
    int query, queries, key, keys, remembered, distance;

    int distances() const { return queries - 1 + keys; }
    // Entry [i, j] is that of query i for its distance to key j.
    Matrix by_key(Matrix by_distance) const {
      return {by_distance.data + queries - 1, queries, keys, by_distance.stride - 1};
    }
  };

  int length(int row) const { return std::clamp(lengths.values<int32_t>()[row], 0, qkv.size(-2)); }

  // `part` counts through queries, keys and values.
  Matrix of_head(Matrix packed, int head, int part = 0) const {
    return packed.some_columns(part * dim + head * width, width);
  }

  static Matrix copied(Scratch& scratch, Matrix source) {
    const Matrix copy = scratch(source.rows, source.columns);
    copy.set(source);
    return copy;
  }

  static Matrix transposed(Scratch& scratch, Matrix source) {
    const Matrix copy =
        scratch(source.columns, source.rows + kLanes);  // A block may start anywhere.
    copy.set_transposed(source);
    return copy;
  }

  Head gather(Matrix text, int head) const {
    thread_local Scratch scratch[5];
    const auto queries = [&](int bias) {
      const Matrix copy = scratch[bias](text.rows, width), source = of_head(text, head);
      copy.for_each_vector([&](int i, int j) {
        const Floats added = biases ? biases.at(bias, head * width + j) : Floats{};
        copy.put(i, j, (source.at(i, j) + added) * scale);
      });
      return copy;
    };
    return {queries(0), relative ? queries(1) : Matrix{},
            transposed(scratch[2], of_head(text, head, 1)),
            copied(scratch[3], of_head(text, head, 2)),
            relative ? transposed(scratch[4], of_head(relative, head)) : Matrix{}};
  }

  template <typename Function>
  void for_each_block(int length, Function function) const {
    for (int start = 0; start < length; start += segment) {
      const int stop = std::min(start + segment, length), key = std::max(0, start - memory);
      for (int query = start; query < stop; query += kQueries) {
        const int queries = std::min(kQueries, stop - query);
        const int distance = memory + segment - (query + queries - key);
        function(Block{query, queries, key, stop - key, start - key, distance});
      }
    }
  }

  // Far below zero in the lanes past the last key.
  Matrix scores(const Head& head, const Block& block) const {
    thread_local Scratch scratch[2];
    Matrix by_key{};
    if (relative) {
      const Matrix by_distance = scratch[0](block.queries, block.distances());
      multiply(by_distance, head.distance_queries.some_rows(block.query, block.queries),
               head.transposed_relative.some_columns(block.distance, block.distances()));
      by_key = block.by_key(by_distance);
    }
    const Matrix scores = scratch[1](block.queries, block.keys);
    Factor(head.transposed_keys.some_columns(block.key, block.keys), rounds)
        .multiply_into(scores, head.queries.some_rows(block.query, block.queries), by_key);
    const int last = whole_vectors(block.keys) - kLanes;
    const auto is_key = lane_numbers() < static_cast<uint32_t>(block.keys - last);
    for (int i = 0; i < scores.rows; i++) {
      scores.put(i, last, is_key ? scores.at(i, last) : -1e30f);
    }
    return scores;
  }

  void forward() const {
    const Array outputs = call.output(), log_totals = call.output();
    call.parallel_for(qkv.size(-3), [&](int row) {
      const Matrix text = qkv[row].some_rows(0, length(row));
      outputs[row].some_rows(text.rows, qkv.size(-2) - text.rows).clear();
      std::fill_n(log_totals[row].data, heads * qkv.size(-2), 0.f);
      for (int number = 0; number < heads; number++) {
        const Head head = gather(text, number);
        for_each_block(text.rows, [&](const Block& block) {
          attend(of_head(outputs[row], number).some_rows(block.query, block.queries),
                 log_totals[row][number] + block.query, scores(head, block),
                 head.values.some_rows(block.key, block.keys));
        });
      }
    });
  }

  void attend(Matrix out, float* log_totals, Matrix scores, Matrix values) const {
    float tops[kQueries], totals[kQueries];
    for (int i = 0; i < scores.rows; i++) {
      Floats top = scores.at(i, 0);
      for (int j = kLanes; j < scores.columns; j += kLanes) top = larger(top, scores.at(i, j));
      tops[i] = fold(top, larger);
    }
    for (int i = 0; i < scores.rows; i++) {
      Floats total{};
      for (int j = 0; j < scores.columns; j += kLanes) {
        const Floats weight = exp(scores.at(i, j) - tops[i]);
        scores.put(i, j, weight);
        total += weight;
      }
      totals[i] = sum(total);
    }
    for (int i = 0; i < scores.rows; i++) log_totals[i] = tops[i] + std::log(totals[i]);
    Factor(values, rounds).multiply_into(out, scores);
    out.for_each_vector([&](int i, int j) { out.put(i, j, out.at(i, j) * (1 / totals[i])); });
  }

  void backward() const {
    const Array outputs = call.input(), log_totals = call.input(), d_outputs = call.input();
    const Array d_qkv = call.output(), d_remembered = call.output();
    const Array d_relative = call.output(),
                d_biases = call.output();  // One for each share of rows.
    const int shares = relative ? d_relative.size(-3) : qkv.size(-3);
    call.parallel_for(shares, [&](int share) {
      d_relative[share].clear();
      d_biases[share].clear();
      for (int row = share; row < qkv.size(-3); row += shares) {
        d_qkv[row].clear();
        d_remembered[row].clear();
        const Gradients d{d_qkv[row], d_remembered[row], d_relative[share], d_biases[share]};
        for (int head = 0; head < heads; head++) {
          pull_back(d, head, qkv[row].some_rows(0, length(row)), outputs[row], d_outputs[row],
                    log_totals[row][head]);
        }
      }
    });
    for (const Array& stack : {d_relative, d_biases}) call.add_up(stack);
  }

  struct Gradients {
    Matrix qkv, remembered, relative, biases;
  };

  void pull_back(const Gradients& d, int number, Matrix text, Matrix out, Matrix d_text,
                 const float* log_totals) const {
    thread_local Scratch scratch[6];
    const Head head = gather(text, number);
    const Matrix keys = copied(scratch[0], of_head(text, number, 1));
    const Matrix transposed_values = transposed(scratch[1], head.values);
    const Matrix d_out = copied(scratch[2], of_head(d_text, number).some_rows(0, text.rows));

    for_each_block(text.rows, [&](const Block& block) {
      const auto of_block = [&](Matrix all) { return all.some_rows(block.query, block.queries); };
      const Matrix weights = scores(head, block), d_scores = scratch[3](block.queries, block.keys);
      Factor(transposed_values.some_columns(block.key, block.keys), rounds)
          .multiply_into(d_scores, of_block(d_out));
      for (int i = 0, query = block.query; i < block.queries; i++, query++) {
        Floats terms{};
        for (int j = 0; j < width; j += kLanes) {
          terms += d_out.at(query, j) * of_head(out, number).at(query, j);
        }
        const float mean = sum(terms), log_total = log_totals[query];
        for (int j = 0; j < block.keys; j += kLanes) {
          const Floats weight = exp(weights.at(i, j) - log_total);
          weights.put(i, j, weight);
          d_scores.put(i, j, weight * (d_scores.at(i, j) - mean));
        }
      }

      const auto add_for_keys = [&](Matrix packed, int first, int count) {
        add_transposed_product(of_head(packed, number, 1).some_rows(block.key + first, count),
                               d_scores.some_columns(first, count), of_block(head.queries), rounds);
        add_transposed_product(of_head(packed, number, 2).some_rows(block.key + first, count),
                               weights.some_columns(first, count), of_block(d_out), rounds);
      };
      if (block.remembered) add_for_keys(d.remembered, 0, block.remembered);
      add_for_keys(d.qkv, block.remembered, block.keys - block.remembered);

      const auto add_for_queries = [&](int bias, Matrix d_product, Matrix others) {
        const Matrix term = scratch[4](block.queries, width);
        const Matrix total = of_block(of_head(d.qkv, number));
        Factor(others, rounds).multiply_into(term, d_product);
        term.for_each_vector([&](int i, int j) {
          term.put(i, j, term.at(i, j) * scale);
          total.add(i, j, term.at(i, j));
        });
        if (biases) of_head(d.biases, number).some_rows(bias, 1).add_column_sums(term);
      };
      add_for_queries(0, d_scores, keys.some_rows(block.key, block.keys));
      if (!relative) return;

      const auto of_distances = [&](Matrix all) {
        return of_head(all, number).some_rows(block.distance, block.distances());
      };
      const Matrix d_by_distance = scratch[5](block.queries, block.distances() + kLanes);
      d_by_distance.clear();
      block.by_key(d_by_distance).set(d_scores);
      add_for_queries(1, d_by_distance, of_distances(relative));
      add_transposed_product(of_distances(d.relative), d_by_distance,
                             of_block(head.distance_queries));
    });
  }
};
