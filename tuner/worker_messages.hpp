// The records that a tuner and its workers exchange as JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "core/binary.hpp"
#include "core/json.hpp"
#include "hone/op/device_info.hpp"

namespace hone {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceInfo, name, is_host, capability, sm_count,
                                   shared_bytes_per_block, l2_bytes, memory_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resources, registers, spill_bytes, stack_bytes,
                                   static_shared_bytes, launch_bound)
// The image goes by a file.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Binary, resources, symbol, variables)

// Those macros know only the library's unordered type.
template <class Record>
Json to_message(const Record& record) {
  return nlohmann::json(record);
}

template <class Record>
Record from_message(const Json& message) {
  return nlohmann::json(message).get<Record>();
}

}  // namespace hone
