#include "backends/gpu/vulkan/submissions.h"

#include <algorithm>

namespace isobit::gpu::vulkan {

double most_submitted_work(Device::Kind kind) {
  return kind == Device::Kind::discrete ? 0x1p38 : 0x1p34;
}

std::vector<Submission> cut_into_submissions(std::span<const Recorder::Entry> entries,
                                             double most_work) {
  std::vector<Submission> submissions;
  double work = 0;  // of the last
  for (size_t entry = 0; entry < entries.size(); ++entry) {
    const auto [x, y, z] = entries[entry].groups;
    std::vector<DispatchPart> left = {{entry, {}, {x, y, z}, entries[entry].work}};
    while (!left.empty()) {
      DispatchPart& part = left.back();
      const size_t axis = std::ranges::max_element(part.count) - part.count.begin();
      if (const int groups = part.count[axis]; part.work > most_work && groups > 1) {
        DispatchPart half = part;
        half.count[axis] /= 2;
        half.work *= static_cast<double>(half.count[axis]) / groups;
        part.first[axis] += half.count[axis];
        part.count[axis] -= half.count[axis];
        part.work -= half.work;
        left.push_back(half);
        continue;
      }
      if (submissions.empty() || work + part.work > most_work) {
        submissions.emplace_back();
        work = 0;
      }
      submissions.back().push_back(part);
      work += part.work;
      left.pop_back();
    }
  }
  return submissions;
}

}  // namespace isobit::gpu::vulkan
