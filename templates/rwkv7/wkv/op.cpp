#include "templates/rwkv7/wkv/op.hpp"

#include "core/config.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr int kLoaders = 128;

int block_rows(const Config& config) {
  return integer(config, "THREADS") / kStateLanes * integer(config, "ROWS");
}

}  // namespace

std::vector<Slot> wkv_slots() {
  return {{"out", Kind::output},    {"r", Kind::rows},         {"d", Kind::varied_rows},
          {"k", Kind::rows},        {"v", Kind::rows},         {"neg_u", Kind::negated_unit},
          {"u_a", Kind::half_unit}, {"state", Kind::wkv_state}};
}

Field wkv_state_field() {
  return Field::choice("state", "its type; half is dtype", {"f32", "half"});
}

WkvOp::WkvOp()
    : BaseOp({"wkv", "The recurrence of each head's state", wkv_slots(), 4},
             fields_with(kHead, false, {wkv_state_field()}),
             {{"standard",
               {"batch=1,tokens=1,channels=4096", "batch=256,tokens=1,channels=4096",
                "batch=1,tokens=1024,channels=4096"}},
              {"small", {"batch=2,tokens=19,channels=128"}}}) {}

Space WkvOp::space(const Problem& /*problem*/, const DeviceInfo& /*device*/) const {
  return {{{"THREADS", "", "that hold a block's rows of the state", {32, 64, 128, 256}},
           {"ROWS", "", "of the state for each thread", {1, 2, 4, 8}},
           {"LOADERS", "", "further threads that bring the tokens meanwhile", {0, kLoaders}},
           {"START", "", "after the previous kernel, or with PDL", {"after", "early"}}},
          {{"a block has at most a head",
            [](const Config& config) { return block_rows(config) <= kHead; }}}};
}

Config WkvOp::default_config(const Problem& problem, const DeviceInfo& device) const {
  return default_wkv_config(Sizes::of(problem), device);
}

Plan WkvOp::plan(const Problem& problem, const Config& config, const DeviceInfo& /*device*/) const {
  Plan plan;
  plan.add("all", wkv_launch(Sizes::of(problem), state_type(problem), config, operand_refs(),
                             std::nullopt));
  return plan;
}

// Heads are cut into blocks that spread evenly over the SMs. Loaders hide the latency that other
// blocks on the same SM would, so they help only where there are few.
Config default_wkv_config(const Sizes& sizes, const DeviceInfo& device) {
  const i64 heads = sizes.batch * sizes.channels / kHead;
  const double heads_on_an_sm = static_cast<double>(heads) / device.sm_count;
  const bool is_crowded = heads_on_an_sm > 2;
  const bool is_halved = heads_on_an_sm > 1 && heads_on_an_sm <= 1.5;
  const int usual_threads = heads_on_an_sm <= 0.125 ? 64 : 128;
  return {{"THREADS", heads_on_an_sm > 0.5 && heads_on_an_sm <= 1 ? 256 : usual_threads},
          {"ROWS", heads_on_an_sm <= 0.25  ? 1
                   : heads_on_an_sm <= 1.5 ? 2
                                           : 4},
          {"LOADERS", is_crowded || is_halved ? 0 : kLoaders},
          // Blocks that start early crowd onto whichever SMs have room, which slows a long run.
          {"START", sizes.tokens > (is_crowded ? 8 : 32) ? "after" : "early"}};
}

Launch wkv_launch(const Sizes& sizes, DType state, const Config& config,
                  std::vector<KernelArgument> arguments, const std::optional<WkvInModel>& model) {
  const int threads = integer(config, "THREADS");
  const int loaders = integer(config, "LOADERS");
  const i64 buffered = (loaders > 0 ? 2 * loaders : threads) / kStateLanes;
  const i64 longest = model && sizes.tokens > 1 ? buffered : sizes.tokens;
  const Config constants = {{"THREADS", threads},
                            {"ROWS", config.at("ROWS")},
                            {"LOADERS", loaders},
                            {"STATE", type_constant(state)},
                            {"OUT", type_constant(model ? DType::f32 : sizes.type)},
                            {"SCALED", model ? 1 : 0}};
  arguments.insert(arguments.end(),
                   {model ? model->sequences : Ref{0}, model ? model->exponents : Ref{0},
                    model ? model->slot_size : sizes.channels * kHead,
                    static_cast<int>(sizes.channels), model ? 0 : static_cast<int>(sizes.tokens)});
  Launch launch{.kernel = rwkv7_kernel("wkv/kernels/wkv.cuh", "wkv", sizes.type, constants),
                .arguments = std::move(arguments)};
  launch.grid = {sizes.batch * sizes.channels / block_rows(config)};
  launch.block = {threads + loaders};
  launch.shared_bytes = static_cast<int>(std::min(buffered, longest)) * kTokenBytes;
  launch.dependent = text(config, "START") != "after";
  return launch;
}

}  // namespace hone::rwkv7_op
