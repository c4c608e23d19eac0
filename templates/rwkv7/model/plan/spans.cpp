#include "templates/rwkv7/model/plan/spans.hpp"

#include "core/config.hpp"
#include "templates/rwkv7/model/kernels/spans/layout.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr int kMostSpans = 4;
constexpr int kStateBytes = sizeof(SpanStates::start);
constexpr int kUsualPrompts = 4;

}  // namespace

void SpanSteps::add_parameters(Space& space) const {
  const auto is_chunked = [](const Config& config) { return text(config, "HEADS") == "chunked"; };
  std::vector<Value> prompts = {0};
  for (int count = 1; count <= 16 && pass_.is_ragged() && count < pass_.sequences.batch; count *= 2)
    prompts.emplace_back(count);
  space.parameters.insert(
      space.parameters.end(),
      {{"PROMPTS", "time mix", "the longest sequences, if only those go in chunks", prompts, false,
        is_chunked},
       {"SPANS", "time mix", "of a sequence, that run side by side", {1, 2, 4}, false, is_chunked},
       {"PRODUCERS", "time mix", "warps that make chunks", {2, 4, 6, 8}, false, is_chunked}});
  space.constraints.insert(space.constraints.end(),
                           {{"the chunked wkv is for spans of a chunk or more",
                             [is_chunked, tokens = longest()](const Config& config) {
                               return !is_chunked(config) ||
                                      tokens >= i64{kWkvChunk} * integer(config, "SPANS");
                             }},
                            {"the chunks fit shared memory",
                             [most = device_.shared_bytes_per_block](const Config& config) {
                               return span_shared_bytes(integer(config, "PRODUCERS")) <= most;
                             }}});
}

void SpanSteps::add_defaults(Config& config) const {
  const i64 batch = pass_.sequences.batch;
  // A server's pass has a prompt or two, among many sequences that decode.
  const bool is_mixed = pass_.is_ragged() && batch > kUsualPrompts;
  const i64 heads = (is_mixed ? 2 : batch) * pass_.channels() / kHead;
  const bool is_long =
      is_mixed ? pass_.rows >= 8 * i64{kWkvChunk}
               : pass_.sequences.tokens > (2 * heads < device_.sm_count ? 2 : 4) * i64{kWkvChunk};
  // The operator wkv cuts a head into blocks, and so has work for many more SMs.
  const bool has_few_heads = 8 * heads <= device_.sm_count && !is_mixed;
  const bool suits_operators =
      has_few_heads && longest() > kWkvChunk && longest() <= 4 * i64{kWkvChunk};
  int producers = 8;
  while (span_shared_bytes(producers) > device_.shared_bytes_per_block) producers -= 2;
  // As many as have an SM each, unless the producers make all the chunks at once anyway.
  int spans = longest() > i64{producers} * kWkvChunk ? kMostSpans : 1;
  while (spans > 1 && (spans * heads > device_.sm_count || longest() < i64{spans} * kWkvChunk))
    spans /= 2;
  const char* const usual = is_long ? "chunked" : "fused";
  config.insert({{"HEADS", suits_operators ? "operators" : usual},
                 {"PROMPTS", is_mixed ? kUsualPrompts : 0},
                 {"SPANS", spans},
                 {"PRODUCERS", producers}});
}

int SpanSteps::prompts(const Config& config) { return integer(config, "PROMPTS"); }

std::vector<Launch> SpanSteps::launches(Plan& plan, const Config& config,
                                        const Operands& of) const {
  const int spans = integer(config, "SPANS");
  const int producers = integer(config, "PRODUCERS");
  const i64 heads =
      (prompts(config) > 0 ? prompts(config) : pass_.sequences.batch) * pass_.channels() / kHead;
  const i64 elements = pass_.rows * pass_.channels();
  const Ref bonuses = plan.reserve("bonuses", elements / kHead * size_of(DType::f32));
  const Ref states =
      spans > 1 ? plan.reserve("spans' states", heads * spans * i64{sizeof(SpanStates)}) : of.y;
  const auto kernel = [&](const std::string& file, const std::string& name, Config constants) {
    constants.insert({{"STATE", type_constant(pass_.state_type)},
                      {"CHANNELS", pass_.channels()},
                      {"SPANS", spans}});
    return rwkv7_kernel("model/kernels/spans/" + file, name, pass_.type(), std::move(constants));
  };

  std::vector<Launch> steps = {
      {.kernel = kernel("run_spans.cuh", "run_spans",
                        {{"PRODUCERS", producers}, {"WGMMA", device_.has_wgmma() ? 1 : 0}}),
       .grid = {heads * spans},
       .block = {i64{kWarpgroupThreads} * span_consumers(spans) + i64{32} * producers},
       .shared_bytes = span_shared_bytes(producers),
       .arguments = {of.y, of.q, of.v, bonuses, states, of.heads, of.projected, of.first_values,
                     of.lifted, of.layer, of.sequences, pass_.slot_size(), elements}}};
  if (spans > 1) {
    steps.push_back({.kernel = kernel("join_spans.cuh", "join_spans", {}),
                     .grid = {heads},
                     .block = {i64{kWarpgroupThreads} * (spans - 1)},
                     .shared_bytes = spans * kStateBytes,
                     .arguments = {states, of.heads, of.layer, of.sequences, pass_.slot_size()}});
  }
  const i64 usual = prompts(config) > 0 ? pass_.rows : pass_.sequences.tokens;
  const int blocks = pieces(span_length(static_cast<int>(usual), spans), kFinishedTokens);
  steps.push_back({.kernel = kernel("join_spans.cuh", "finish_spans", {}),
                   .grid = {heads * spans * blocks},
                   .block = {i64{2} * kFinishedTokens},
                   .shared_bytes = spans > 1 ? kStateBytes : 0,
                   .arguments = {of.out, of.y, of.q, of.v, bonuses,
                                 of.lifted + kOfG * elements * size_of(pass_.type()), states,
                                 of.layer, of.sequences, blocks}});
  return steps;
}

}  // namespace hone::rwkv7_op
