#pragma once

namespace hone::rwkv7_op {

/// What a standard normal exceeds with this chance.
float threshold_for(double chance);

}  // namespace hone::rwkv7_op
