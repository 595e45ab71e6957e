#include "backends/openvino/feeds.h"

#include "weights/requantize.h"

namespace isobit::openvino {
namespace {

// It stays finite in f16 when a score is added.
constexpr float kHidden = -30000;

Feed input_feed(const op::Input& op) {
  return [op](const Piece& piece, int row, std::span<float> out) {
    const auto all = piece.batch.inputs[op.index];
    std::ranges::copy(all.subspan((piece.first + row) * out.size(), out.size()), out.begin());
  };
}

// Only the row is requantized and decoded, so the table costs nothing beyond its use as the output.
Feed embedding_feed(const Weight& table, op::Embed::By by) {
  return [&table, by, scratch = std::vector<uint8_t>()](const Piece& piece, int row,
                                                        std::span<float> out) mutable {
    const Weight one = rows_in_type(table, piece.rows()[row].index_for(by), 1, scratch);
    decode_row(one.type, one.data, out);
  };
}

Feed rotation_feed(const RopeTable& table, float Rotation::*part, float unrotated) {
  return [&table, part, unrotated, rotations = std::vector<Rotation>(table.pairs())](
             const Piece& piece, int row, std::span<float> out) mutable {
    table.rotations(piece.rows()[row].position, piece.rows()[row].long_rope, rotations.data());
    std::ranges::fill(out, unrotated);
    for (int pair = 0; pair < table.pairs(); ++pair) {
      const auto [first, second] = paired_elements(table, pair);
      out[first] = out[second] = rotations[pair].*part;
    }
  };
}

// Every row is scored against every slot, so this alone keeps sequences apart.
Feed mask_feed(const PagedSequences& sequences, int slots, int window) {
  return [&sequences, slots, window](const Piece& piece, int index, std::span<float> out) {
    const Row& row = piece.rows()[index];
    std::ranges::fill(out, kHidden);
    for (int key = first_visible_key(row.position, window); key <= sequences.last_key(row); ++key) {
      const int in_piece = index + key - row.position;
      const bool is_new = in_piece >= 0 && piece.rows()[in_piece].sequence == row.sequence;
      out[is_new ? slots + in_piece : slot_of(sequences, row.sequence, key)] = 0;
    }
  };
}

}  // namespace

std::map<std::string, Feed> make_feeds(const Graph& graph, const PagedSequences& sequences,
                                       int slots) {
  std::map<std::string, Feed> feeds;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Op& op = graph.nodes[index].op;
    if (const auto* input = std::get_if<op::Input>(&op)) {
      feeds[port::rows(index)] = input_feed(*input);
    } else if (const auto* embed = std::get_if<op::Embed>(&op)) {
      feeds[port::rows(index)] = embedding_feed(graph.weights[embed->weight], embed->by);
    } else if (const auto* rope = std::get_if<op::Rope>(&op)) {
      const RopeTable& table = graph.rope_tables[rope->table];
      feeds[port::cosines(*rope)] = rotation_feed(table, &Rotation::cos, 1);
      feeds[port::sines(*rope)] = rotation_feed(table, &Rotation::sin, 0);
    } else if (const auto* attend = std::get_if<op::Attend>(&op)) {
      const int window = graph.caches[attend->cache].window;
      feeds[port::mask(window)] = mask_feed(sequences, slots, window);
    }
  }
  return feeds;
}

}  // namespace isobit::openvino
