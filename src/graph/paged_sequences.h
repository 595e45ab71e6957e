#pragma once

#include <functional>
#include <vector>

#include "graph/backend.h"
#include "numerics/attention.h"

namespace isobit {

// Page tables for a backend that keeps keys and values in pages of one tile. Forks share pages
// until one writes. The memory itself is the backend's.
class PagedSequences final : public SequenceStore {
 public:
  using CopyPage = std::function<void(int from, int to)>;

  PagedSequences(const Limits& limits, CopyPage copy_page);

  // Enough for every sequence to fill its context. Low pages are used first.
  static size_t page_count(const Limits& limits);

  SequenceId open() override;
  void close(SequenceId sequence) override;
  SequenceId fork(SequenceId source) override;
  void commit(SequenceId sequence, int length) override;

  // Checks the batch against the limits, and gives each of its rows a place that is its own.
  void extend(const Batch& batch);

  // The page of each of a sequence's tiles.
  std::span<const int> pages(SequenceId sequence) const { return tables_[sequence].pages; }
  int pages_in_use() const { return static_cast<int>(references_.size() - free_pages_.size()); }

 private:
  struct Table {
    bool open = false;
    int length = 0;
    std::vector<int> pages;
  };

  Table& open_table(SequenceId sequence);
  void check(const Batch& batch);
  int take_page();
  void drop_page(int page);

  Limits limits_;
  CopyPage copy_page_;
  std::vector<Table> tables_;
  std::vector<int> references_;  // for each page ever used
  std::vector<int> free_pages_;
};

}  // namespace isobit
