// The whole public API.
#pragma once

#include "hone/buffer.hpp"
#include "hone/catalog.hpp"
#include "hone/dispatcher.hpp"
#include "hone/error.hpp"
#include "hone/pair.hpp"
#include "hone/qr.hpp"
#include "hone/rwkv7.hpp"
#include "hone/rwkv7_model.hpp"
#include "hone/trimul.hpp"
#include "hone/trimul_training.hpp"
#include "hone/tune.hpp"
#include "hone/tune_range.hpp"
