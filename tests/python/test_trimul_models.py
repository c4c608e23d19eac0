"""TriMul as a drop-in, against plain PyTorch modules that are laid out as real models' are."""

import copy

import pytest

import hone

torch = pytest.importorskip("torch")
nn = torch.nn
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
DIM, HIDDEN = 16, 8


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def contract(a, b, outgoing):
    return torch.einsum("...ikh,...jkh->...ijh" if outgoing else "...kih,...kjh->...ijh", a, b)


class OpenFoldStyle(nn.Module):
    def __init__(self, outgoing, fused=False, bias=True, dim=DIM, hidden=HIDDEN):
        super().__init__()
        self._outgoing, self.fused = outgoing, fused
        self.layer_norm_in = nn.LayerNorm(dim, bias=bias)
        self.layer_norm_out = nn.LayerNorm(hidden)
        for name in ("ab_p", "ab_g") if fused else ("a_p", "a_g", "b_p", "b_g"):
            setattr(self, f"linear_{name}", nn.Linear(dim, hidden * (1 + fused), bias))
        self.linear_z, self.linear_g = nn.Linear(hidden, dim, bias), nn.Linear(dim, dim, bias)

    def forward(self, z, mask=None, inplace_safe=False, _add_with_inplace=False):
        x = self.layer_norm_in(z)
        kept = 1 if mask is None else mask[..., None]
        if self.fused:
            a, b = (kept * self.linear_ab_p(x) * self.linear_ab_g(x).sigmoid()).chunk(2, -1)
        else:
            a = kept * self.linear_a_p(x) * self.linear_a_g(x).sigmoid()
            b = kept * self.linear_b_p(x) * self.linear_b_g(x).sigmoid()
        t = self.layer_norm_out(contract(a, b, self._outgoing))
        update = self.linear_z(t) * self.linear_g(x).sigmoid()
        return z + update if inplace_safe and _add_with_inplace else update


class BoltzStyle(nn.Module):
    def __init__(self, dim=DIM, hidden=HIDDEN, eps=0.1):
        super().__init__()
        self.norm_in, self.norm_out = nn.LayerNorm(dim, eps), nn.LayerNorm(hidden, eps)
        self.p_in, self.g_in = (nn.Linear(dim, 2 * hidden, bias=False) for _ in range(2))
        self.p_out, self.g_out = nn.Linear(hidden, dim, bias=False), nn.Linear(dim, dim, bias=False)

    def forward(self, x, mask, use_kernels=False):
        x = self.norm_in(x)
        a, b = (self.p_in(x) * self.g_in(x).sigmoid() * mask[..., None]).chunk(2, -1)
        t = contract(a, b, "Outgoing" in type(self).__name__)
        return self.p_out(self.norm_out(t)) * self.g_out(x).sigmoid()


class BoltzStyleOutgoing(BoltzStyle):
    pass


class Trunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(
            [
                OpenFoldStyle(True),
                OpenFoldStyle(False, fused=True),
                OpenFoldStyle(False, bias=False),
            ]
        )
        self.first, self.tri_mul_in = BoltzStyleOutgoing(), BoltzStyle()

    def forward(self, z, mask):
        z = self.blocks[0](z, mask=mask, inplace_safe=True, _add_with_inplace=True)
        z = z + self.blocks[1](z, mask[0]) + self.blocks[2](z=z)
        return z + self.first(z, mask, True) + self.tri_mul_in(z, mask=mask)


def randomised(module, device):
    for parameter in module.parameters():
        parameter.normal_(0, parameter.shape[-1] ** -0.5 if parameter.ndim == 2 else 1)
    return module.to(device)


def pair_inputs(device, n=6, dim=DIM):
    return torch.randn(2, n, n, dim, device=device), torch.rand(2, n, n, device=device) < 0.7


def keywords(module):
    return {name.replace(".", "_"): weight for name, weight in module.named_parameters()}


@on_each_device
def test_a_swapped_model_gives_the_same_result_and_follows_its_parameters(device):
    model = randomised(Trunk(), device)
    model.first.register_buffer("steps", torch.zeros(1))
    model.first.register_forward_hook(lambda _module, _inputs, update: -update)
    swapped = copy.deepcopy(model)
    assert hone.swap_trimul(swapped, accuracy="full") == [
        "blocks.0",
        "blocks.1",
        "blocks.2",
        "first",
        "tri_mul_in",
    ]
    z, mask = pair_inputs(device)
    for _ in range(2):
        swapped.load_state_dict(randomised(model, device).state_dict())
        exact = copy.deepcopy(model).double()(z.double(), mask).float()
        torch.testing.assert_close(swapped(z, mask), exact, atol=1e-4, rtol=1e-4)
    with pytest.raises(TypeError, match="given a tensor pair_mask"):
        swapped.first(z, pair_mask=mask)
    compiled = torch.compile(swapped, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(z, mask), swapped(z, mask))


def test_what_cannot_be_swapped_is_named_and_nothing_changes():
    model = nn.ModuleDict({"fine": OpenFoldStyle(True), "which": BoltzStyle()})
    with pytest.raises(ValueError, match="direction of which"):
        hone.swap_trimul(model)
    model["which"] = OpenFoldStyle(True)
    model["which"].scale = nn.Parameter(torch.ones(1))
    with pytest.raises(ValueError, match=r"which .* cannot use its \['scale'\]"):
        hone.swap_trimul(model)
    del model["which"].scale
    model["which"].linear_z.forward = lambda t: 2 * nn.Linear.forward(model["which"].linear_z, t)
    with pytest.raises(ValueError, match=r"which\.linear_z does not compute what a plain Linear"):
        hone.swap_trimul(model)
    model["which"].layer_norm_in = nn.RMSNorm(DIM)
    with pytest.raises(ValueError, match="layer_norm_in must be a LayerNorm"):
        hone.swap_trimul(model)
    model["which"] = OpenFoldStyle(True, dim=12)
    with pytest.raises(ValueError, match="dim must be a multiple of 8"):
        hone.swap_trimul(model)
    assert isinstance(model["fine"], OpenFoldStyle)
    with pytest.raises(ValueError, match="no module with the layers"):
        hone.swap_trimul(nn.Linear(1, 1))


@pytest.mark.parametrize(
    ("device", "dtype", "n", "width"),
    [
        ("cpu", "bfloat16", 12, 16),
        *(
            pytest.param("cuda", each, 101, 128, marks=needs_gpu)
            for each in ("bfloat16", "float16")
        ),
    ],
)
def test_sixteen_bits_err_at_most_twice_as_much_as_pytorch(device, dtype, n, width):
    module = randomised(BoltzStyle(width, width, 1e-5), device).to(getattr(torch, dtype))
    x, mask = pair_inputs(device, n, width)
    x = x.to(getattr(torch, dtype))
    exact = copy.deepcopy(module).double()(x.double(), mask)
    y = hone.triangle_multiplicative_update(x, direction="incoming", mask=mask, **keywords(module))
    assert y.dtype == x.dtype
    ours, theirs = (y - exact).abs(), (module(x, mask) - exact).abs()
    assert ours.max() <= 2 * theirs.max()
    assert ours.mean() <= 2 * theirs.mean()


def test_keywords_are_checked_by_their_own_names():
    given = keywords(BoltzStyle())
    x, _ = pair_inputs("cpu")
    with pytest.raises(TypeError, match="g_in_weight is required"):
        hone.triangle_multiplicative_update(x, **given | {"g_in_weight": None})
    with pytest.raises(ValueError, match=r"g_out_weight must have the shape \[D, D\]"):
        hone.triangle_multiplicative_update(x, **given | {"g_out_weight": given["p_out_weight"]})
    with pytest.raises(ValueError, match="workspace limit is 100 bytes"):
        hone.triangle_multiplicative_update(x, **given, workspace_limit=100)
