#include "graph/paged_sequences.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace isobit {

PagedSequences::PagedSequences(const Limits& limits, CopyPage copy_page)
    : limits_(limits), copy_page_(std::move(copy_page)), tables_(limits.sequences) {}

size_t PagedSequences::page_count(const Limits& limits) {
  return static_cast<size_t>(limits.sequences) * divide_up(limits.context, kTileKeys);
}

PagedSequences::Table& PagedSequences::open_table(SequenceId sequence) {
  if (sequence < 0 || sequence >= limits_.sequences || !tables_[sequence].open) {
    fail("sequence ", sequence, " is not open");
  }
  return tables_[sequence];
}

SequenceId PagedSequences::open() {
  const auto table = std::find_if(tables_.begin(), tables_.end(), [](auto& t) { return !t.open; });
  if (table == tables_.end()) fail("all ", limits_.sequences, " sequences are in use");
  table->open = true;
  return static_cast<SequenceId>(table - tables_.begin());
}

void PagedSequences::close(SequenceId sequence) {
  commit(sequence, 0);
  tables_[sequence].open = false;
}

SequenceId PagedSequences::fork(SequenceId source) {
  const Table& original = open_table(source);
  const SequenceId copy = open();
  tables_[copy] = original;
  for (const int page : original.pages) ++references_[page];
  return copy;
}

void PagedSequences::commit(SequenceId sequence, int length) {
  Table& table = open_table(sequence);
  if (length < 0 || length > table.length) {
    fail("cannot keep ", length, " tokens of a sequence of ", table.length);
  }
  table.length = length;
  while (std::ssize(table.pages) > divide_up(length, kTileKeys)) {
    drop_page(table.pages.back());
    table.pages.pop_back();
  }
}

void PagedSequences::check(const Batch& batch) {
  for (const RowSet set : {RowSet::all, RowSet::wanted}) {
    if (batch.count(set) > limits_.count(set)) {
      fail("expected a batch of at most ", limits_.count(set), " rows, found ", batch.count(set));
    }
  }
  const Row* previous = nullptr;
  for (const Row& row : batch.rows) {
    const bool continues = previous != nullptr && previous->sequence == row.sequence;
    const int expected = continues ? previous->position + 1 : open_table(row.sequence).length;
    if (row.position != expected || row.position >= limits_.context) {
      fail("sequence ", row.sequence, ": expected position ", expected, " in a context of ",
           limits_.context, ", found ", row.position);
    }
    previous = &row;
  }
}

void PagedSequences::extend(const Batch& batch) {
  check(batch);
  for (const Row& row : batch.rows) {
    Table& table = tables_[row.sequence];
    if (row.position % kTileKeys == 0) {
      table.pages.push_back(take_page());
    } else if (const int shared = table.pages.back(); references_[shared] > 1) {
      table.pages.back() = take_page();
      copy_page_(shared, table.pages.back());
      drop_page(shared);
    }
    ++table.length;
  }
}

int PagedSequences::take_page() {
  if (free_pages_.empty()) {
    references_.push_back(1);
    return static_cast<int>(references_.size()) - 1;
  }
  const int page = free_pages_.back();
  free_pages_.pop_back();
  references_[page] = 1;
  return page;
}

void PagedSequences::drop_page(int page) {
  if (--references_[page] == 0) free_pages_.push_back(page);
}

}  // namespace isobit
