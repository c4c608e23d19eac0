"""swap_trimul and unswap, on modules made to differ from TriMul in one way or another."""

import copy
import dataclasses
import inspect
import io
import random
import re
import threading

import numpy as np
import pytest
import torch
from torch import nn

import hone
from trimul_modules import (
    DIM,
    Adapter,
    BoltzStyle,
    OpenFoldStyle,
    Trunk,
    assert_close,
    contract,
    on_each_device,
    pair_inputs,
    randomised,
    swapped_copy,
)

pytestmark = pytest.mark.usefixtures("inference")
NAMES = ["blocks.0", "blocks.1", "blocks.2", "first", "tri_mul_in"]


class Varied(BoltzStyle):
    """It is a TriMul but for the one change that it is made with."""

    def __init__(self, change="none"):
        super().__init__(eps=1e-5)
        self.change = change
        self.dropout = nn.Dropout(0.5 if change == "dropout" else 0)
        self.register_buffer("scale", torch.ones(1))
        self.calls = 0

    def forward(self, x, mask, other_way=False, factor=1.0):
        def vary(change, plain, changed):
            return changed(plain) if self.change == change else plain

        z = vary(
            "eps",
            self.norm_in(x),
            lambda _: nn.functional.layer_norm(
                x, (DIM,), self.norm_in.weight, self.norm_in.bias, 1e-6
            ),
        )
        kept = vary("mask twice", mask, torch.square)[..., None]
        kept = vary("mask transposed", kept, lambda m: m.transpose(-2, -3))
        ab = vary("clamp", self.p_in(z) * self.g_in(z).sigmoid() * kept, lambda h: h.clamp(-99, 99))
        a, b = vary("interleaved", ab.chunk(2, -1), lambda _: (ab[..., 1::2], ab[..., ::2]))
        t = vary("mean", contract(a, b, True), lambda t: t / x.shape[-2])
        y = self.dropout(self.p_out(self.norm_out(t)) * self.g_out(z).sigmoid()) * factor
        changes = {
            "output masked": lambda: y * kept,
            "flag": lambda: -y if other_way else y,
            "buffer": lambda: y * self.scale,
            "pair": lambda: (y, t),
            "residual": lambda: x + y,
            "overwrites x": lambda: [x.copy_(z), y][1],
            "overwrites mask": lambda: [mask.zero_(), y][1],
            "counts": lambda: [setattr(self, "calls", self.calls + 1), y][1],
            "torch noise": lambda: y + 1e-9 * torch.randn_like(y),
            "python noise": lambda: y + 1e-9 * random.random(),
            "numpy noise": lambda: y + 1e-9 * np.random.rand(),
            "broken": lambda: 1 / 0,
        }
        return changes[self.change]() if self.change in changes else y


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


@on_each_device
def test_a_swapped_model_gives_the_same_result_and_follows_its_parameters(device, trimul_calls):
    model = randomised(Trunk(), device)
    model.first.register_buffer("steps", torch.zeros(1))
    model.first.register_forward_hook(lambda _module, _inputs, update: -update)
    swapped = copy.deepcopy(model)
    assert hone.swap_trimul(swapped, accuracy="full") == NAMES
    z, mask = pair_inputs(device)
    for _ in range(2):
        swapped.load_state_dict(randomised(model, device).state_dict())
        exact = copy.deepcopy(model).double()(z.double(), mask).float()
        torch.testing.assert_close(swapped(z, mask), exact, atol=1e-4, rtol=1e-4)
    assert len(trimul_calls) == 10
    with pytest.raises(TypeError, match="unexpected keyword argument 'pair_mask'"):
        swapped.first(z, pair_mask=mask)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("output masked", "with a mask, its result is not TriMul's (relative error"),
        ("mask twice", "its result is not"),
        ("mask transposed", "its result is not"),
        ("eps", "its result on small values is not"),
        ("mean", "is not TriMul's"),
        ("clamp", "its result on large values is not"),
        ("flag", "other_way=True, its result is not"),
        ("buffer", "its forward uses scale"),
        ("pair", "it returns tuple, not a tensor"),
        ("overwrites x", "something other than its result to its input"),
        ("overwrites mask", "it writes to its mask"),
        ("counts", "its forward changes the module"),
        ("torch noise", "it draws random numbers"),
        ("python noise", "it draws random numbers"),
        ("numpy noise", "it draws random numbers"),
        ("broken", "its forward raises"),
    ],
)
def test_a_module_that_differs_stays_and_blocks_no_other(change, reason):
    model = nn.ModuleDict({"odd": Varied(change), "fine": Varied()})
    for parameter in model.parameters():
        parameter.zero_()
    before = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1:3]
    with pytest.warns(RuntimeWarning, match=f"did not swap odd: .*{re.escape(reason)}"):
        assert hone.swap_trimul(model) == ["fine"]
    assert type(model["odd"]) is Varied
    assert model["odd"].calls == 0
    assert all(each.training for each in model.modules())
    assert not any(parameter.any() for parameter in model.parameters())
    np.testing.assert_equal(
        (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1:3]), before
    )


def test_another_threads_random_numbers_are_left_alone():
    drawn, is_done = [], threading.Event()

    def draw():
        while not is_done.wait(1e-4):
            drawn.append(random.random())

    (thread := threading.Thread(target=draw)).start()
    try:
        assert hone.swap_trimul(Varied("beside a thread")) == [""]
    finally:
        is_done.set()
        thread.join()
    assert len(set(drawn)) == len(drawn) > 0


LAYER_CHANGES = {
    "linear_z has a hook": lambda m: m.linear_z.register_forward_hook(lambda _m, _x, y: -y),
    "linear_g has a hook": lambda m: m.linear_g.register_forward_pre_hook(lambda _m, x: -x[0]),
    "linear_z has no plain weight": lambda m: setattr(m, "linear_z", Adapter(m.linear_z)),
    "linear_g has no plain weight": lambda m: nn.utils.parametrize.register_parametrization(
        m.linear_g, "weight", Doubled()
    ),
    "linear_g has had its forward replaced": lambda m: setattr(m.linear_g, "forward", torch.neg),
    "its result is not": lambda m: setattr(m, "layer_norm_in", nn.RMSNorm(DIM, 1e-5)),
    "must share an eps": lambda m: setattr(m.layer_norm_out, "eps", 0.5),
}


@pytest.mark.parametrize("reason", LAYER_CHANGES)
def test_a_changed_layer_is_heeded_before_a_swap_and_after_it(reason, trimul_calls):
    plain = randomised(OpenFoldStyle(True), "cpu")
    swapped = swapped_copy(plain)
    z, mask = pair_inputs("cpu", 3)
    swapped(z, mask)
    for module in (plain, swapped):
        LAYER_CHANGES[reason](module)
    assert torch.equal(swapped(z, mask), plain(z, mask))
    assert len(trimul_calls) == 1
    with pytest.warns(RuntimeWarning, match=reason):
        assert hone.swap_trimul(plain) == []


def test_hone_runs_again_once_a_hook_is_removed(trimul_calls):
    swapped, seen = swapped_copy(Varied()), []
    for register in (
        swapped.p_in.register_forward_hook,
        nn.modules.module.register_module_forward_hook,
    ):
        with register(lambda module, *_: seen.append(module)):
            swapped(*pair_inputs("cpu", 3))
        assert seen.count(swapped.p_in) == 1
        seen.clear()
    assert not trimul_calls
    swapped(*pair_inputs("cpu", 3))
    assert len(trimul_calls) == 1


def test_later_settings_and_arguments_are_heeded(trimul_calls):
    plain = randomised(Varied(), "cpu")
    swapped = swapped_copy(plain)
    x, mask = pair_inputs("cpu", 3)
    for factor in (1.01, torch.tensor(2.0)):
        assert torch.equal(swapped(x, mask, factor=factor), plain(x, mask, factor=factor))
    for change, runs in (("output masked", 0), ("residual", 1), ("interleaved", 2)):
        plain.change = swapped.change = change
        assert_close(swapped(x, mask), plain(x, mask))
        assert len(trimul_calls) == runs


@dataclasses.dataclass
class Settings:
    factor: float = 1.0


class Configured(Varied):
    def __init__(self):
        super().__init__()
        self.settings = Settings()
        self.unused = [threading.Lock(), {"sizes": (1, 2)}, torch.sigmoid, lambda: 0, torch.ones(1)]

    def forward(self, x, mask):
        return super().forward(x, mask, factor=self.settings.factor)


def test_a_change_inside_a_config_is_heeded(trimul_calls):
    hone.swap_trimul(swapped := Configured(), accuracy="full")
    x, mask = pair_inputs("cpu", 3)
    once = swapped(x, mask)
    swapped.settings.factor = 2.0
    assert_close(swapped(x, mask), 2 * once)
    assert len(trimul_calls) == 1
    assert_close(torch.compile(swapped, fullgraph=True, backend="eager")(x, mask), 2 * once)


def test_dropout_is_kept_in_training_mode(trimul_calls):
    swapped = swapped_copy(randomised(Varied("dropout"), "cpu"))
    x, mask = pair_inputs("cpu", 3)
    assert not swapped(x, mask).all()
    assert swapped.eval()(x, mask).all()
    swapped.dropout.train()
    assert not swapped(x, mask).all()
    assert len(trimul_calls) == 1


@on_each_device
@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
def test_x_is_updated_in_place_where_the_original_does_so(device, in_place, add, trimul_calls):
    plain = randomised(OpenFoldStyle(False), device)
    z, mask = pair_inputs(device, 4)
    outcomes = []
    for module in (plain, swapped_copy(plain)):
        with torch.inference_mode():
            whole = torch.stack([z, z], dim=1)
            view = whole[:, 1].transpose(1, 2)
            y = module(view, mask, in_place, add)
        assert (y is view) == in_place
        outcomes.append((y, whole))
    assert_close(outcomes[1], outcomes[0])
    assert len(trimul_calls) == 1


class WritesIfItCan(BoltzStyle):
    def forward(self, x, mask):
        x = x.float().contiguous()
        update = super().forward(x, mask)
        return x + update if torch.is_grad_enabled() else x.add_(update)


@pytest.mark.parametrize("case", ["usual", "bfloat16", "transposed", "grad mode"])
def test_a_write_that_depends_on_the_call_is_made_only_then(case):
    swapped = swapped_copy(randomised(WritesIfItCan(), "cpu").requires_grad_(False))
    x, mask = pair_inputs("cpu", 3)
    x = {"bfloat16": x.bfloat16(), "transposed": x.transpose(1, 2)}.get(case, x)
    before = x.clone()
    with torch.set_grad_enabled(case == "grad mode"):
        swapped(x, mask)
    assert torch.equal(x, before) == (case != "usual")


def test_masks_of_any_type_that_broadcast(trimul_calls):
    plain = randomised(OpenFoldStyle(True), "cpu")
    swapped = swapped_copy(plain)
    z, mask = pair_inputs("cpu", 3)
    masks = [None, mask.long() * 2, mask[:1] * 0.5, mask[0], mask[:, :1]]
    for each in masks:
        assert_close(swapped(mask=each, z=z), plain(z, each))
    assert len(trimul_calls) == len(masks)


def test_calls_that_hone_cannot_make_go_to_the_original(trimul_calls):
    plain = randomised(Varied(), "cpu")
    swapped = swapped_copy(plain)
    x, mask = pair_inputs("cpu", 3)

    def derivatives(module):
        with torch.enable_grad():
            soft = mask.float().requires_grad_()
            of_mask = torch.autograd.grad(module(x, soft).sum(), soft)
        with torch.autograd.forward_ad.dual_level():
            dual = module(torch.autograd.forward_ad.make_dual(x, x.cos()), mask)
            tangent = torch.autograd.forward_ad.unpack_dual(dual).tangent
        return of_mask, tangent, torch.func.grad(lambda x: module(x, mask).sum())(x)

    torch.testing.assert_close(derivatives(swapped), derivatives(plain), atol=0, rtol=0)
    assert torch.equal(swapped.double()(x.double(), mask), plain.double()(x.double(), mask))
    assert not trimul_calls
    with torch.enable_grad():
        swapped.float()(x, mask)
    assert len(trimul_calls) == 1


class WithKernels(Varied):
    def forward(self, x, mask, use_kernels=False):
        if use_kernels and self.change == "no package":
            raise ImportError("no such package")
        return super().forward(x, mask, factor=2.0 if use_kernels else 1.0)


def test_a_kernel_that_is_missing_is_replaced_and_one_that_differs_is_not():
    x, mask = pair_inputs("cpu", 3)
    for change, factor in (("no package", 1), ("none", 2)):
        plain = randomised(WithKernels(change), "cpu")
        assert_close(swapped_copy(plain)(x, mask, True), factor * plain(x, mask))


def test_skip_and_unswap(trimul_calls):
    model = Trunk()
    model.again = model.first
    modules = list(model.modules())
    assert hone.swap(model, skip=["blocks", "again"]) == ["tri_mul_in"]
    assert hone.unswap(model) == ["tri_mul_in"]
    assert hone.swap_trimul(model, skip="blocks.[02]") == ["blocks.1", *NAMES[3:], "again"]
    assert hone.swap_trimul(model) == [*NAMES, "again"]
    assert isinstance(model.first, BoltzStyle)
    assert "use_kernels" in inspect.signature(model.first.forward).parameters
    assert "hone" in repr(model.first)
    assert hone.unswap(model) == [*NAMES, "again"]
    assert hone.unswap(model) == []
    assert list(model.modules()) == modules
    assert type(model.tri_mul_in) is BoltzStyle
    model(*pair_inputs("cpu", 3))
    assert not trimul_calls


def test_bad_requests_are_named_and_change_nothing():
    model = Trunk()
    for error, message, options in (
        (ValueError, "skip has 'block', which matches", {"skip": ["block"]}),
        (TypeError, "skip must hold modules' names", {"skip": [0]}),
        (TypeError, "skip must be a list", {"skip": None}),
        (ValueError, "accuracy must be fast or full", {"accuracy": "exact"}),
    ):
        with pytest.raises(error, match=message):
            hone.swap_trimul(model, **options)
    assert hone.unswap(model) == []
    with pytest.raises(ValueError, match="no module with the layers"):
        hone.swap_trimul(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="model must be a torch"):
        hone.unswap({})
    with pytest.warns(RuntimeWarning, match="dim must be a multiple of 8"):
        assert hone.swap_trimul(OpenFoldStyle(True, dim=12)) == []


def test_a_model_is_swapped_under_any_mode_and_before_it_has_weights():
    with torch.device("meta"), torch.inference_mode(), torch.autocast("cpu"):
        assert hone.swap_trimul(OpenFoldStyle(True, dim=24).half()) == [""]


def test_a_hundred_modules_cost_no_more_trials_than_one():
    runs = []

    class Counted(OpenFoldStyle):
        def forward(self, z, mask=None):
            runs.append(1)
            return super().forward(z, mask)

    assert len(hone.swap_trimul(nn.ModuleList(Counted(True) for _ in range(100)))) == 100
    assert 0 < len(runs) < 10


def test_copies_and_pickles_are_swapped_and_have_their_own_weights(trimul_calls):
    plain = randomised(Trunk(), "cpu")
    swapped = swapped_copy(plain)
    assert list(swapped.state_dict()) == list(plain.state_dict())
    torch.save(swapped, file := io.BytesIO())
    copies = [copy.deepcopy(swapped), torch.load(io.BytesIO(file.getvalue()), weights_only=False)]
    z, mask = pair_inputs("cpu", 3)
    expected = swapped(z, mask)
    randomised(swapped, "cpu")
    for each in copies:
        assert torch.equal(each(z, mask), expected)
        assert hone.unswap(each) == NAMES
        assert torch.equal(each(z, mask), plain(z, mask))
    assert len(trimul_calls) == 15
