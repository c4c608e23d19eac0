// Before CUDA 12.9 this header defines THRUST_VERSION, and the iterator, if it comes later, then
// brings in Thrust's host code.
#pragma once

#include <cub/iterator/cache_modified_input_iterator.cuh>

#include_next <cub/block/radix_rank_sort_operations.cuh>
