"""swap and swap_trimul on other people's modules, in the stacks that call them."""

import copy
import importlib
import sys
from unittest.mock import MagicMock

import pytest
import torch

import hone
from trimul_modules import randomised

pytestmark = [
    pytest.mark.usefixtures("inference", "no_chemistry"),
    # One worker then bears the cost of the imports.
    pytest.mark.xdist_group("real models"),
]
N, DIM, SINGLE = 6, 16, 16


@pytest.fixture
def no_chemistry(monkeypatch):
    """The packages import these, and their layers never call them."""
    for name in ("biotite", "biotite.structure", "gemmi", "rdkit", "rdkit.Chem"):
        monkeypatch.setitem(sys.modules, name, MagicMock(__version__="0"))
    # Protenix's other layer norm is built by nvcc when it is imported.
    monkeypatch.setenv("LAYERNORM_TYPE", "torch")


def inputs(*leading, device="cpu"):
    """The single and the pair representation, and a mask for each."""
    single, pair = torch.randn(*leading, N, SINGLE), torch.randn(*leading, N, N, DIM)
    single_mask = torch.ones(*leading, N)
    single_mask[..., -1] = 0
    pair_mask = (torch.rand(*leading, N, N) < 0.8).float()
    return [each.to(device) for each in (single, pair, single_mask, pair_mask)]


@pytest.fixture
def compare(trimul_calls):
    def check(stack, arrays, calls, swapped_only=(), **options):
        """On the results, and on what is left in the inputs."""
        stack = randomised(stack, arrays[0].device).eval()
        swapped = copy.deepcopy(stack)
        names = [name for name, _ in stack.named_modules() if name.endswith(("mul_in", "mul_out"))]
        assert hone.swap_trimul(swapped, accuracy="full") == names
        theirs, ours = copy.deepcopy(arrays), copy.deepcopy(arrays)
        expected = stack(*theirs, **options)
        given = swapped(*ours, **options | dict(swapped_only))
        torch.testing.assert_close((given, ours), (expected, theirs), atol=1e-3, rtol=1e-3)
        assert len(trimul_calls) == calls

    return check


def test_boltz(compare):
    from boltz.model.layers.pairformer import PairformerModule

    compare(PairformerModule(SINGLE, DIM, 2, num_heads=2, v2=True), inputs(2), calls=4)


def test_a_boltz_block_in_training_has_the_same_gradients(trimul_calls):
    from boltz.model.layers.pairformer import PairformerModule

    plain = PairformerModule(SINGLE, DIM, 1, num_heads=2, v2=True, activation_checkpointing=True)
    swapped = copy.deepcopy(randomised(plain, "cpu"))
    hone.swap_trimul(swapped, accuracy="full")
    single, pair, *masks = inputs(2)

    def gradients(stack):
        torch.manual_seed(1)  # For the block's own dropout.
        with torch.enable_grad():
            leaf = pair.clone().requires_grad_()
            (stack(single, leaf, *masks)[1] * pair.cos()).sum().backward()
        return [each.grad for each in (leaf, *stack.parameters())]

    torch.testing.assert_close(gradients(swapped), gradients(plain), atol=2e-3, rtol=2e-3)
    assert len(trimul_calls) == 4


def test_boltz_asked_for_kernels_that_are_not_installed(compare):
    from boltz.model.layers.triangular_mult import TriangleMultiplicationIncoming

    class Caller(torch.nn.ModuleDict):
        def forward(self, z, mask, **options):
            return self.tri_mul_in(z, mask=mask, **options)

    caller = Caller({"tri_mul_in": TriangleMultiplicationIncoming(DIM)})
    compare(caller, inputs(1)[1::2], calls=1, swapped_only={"use_kernels": True})


@pytest.mark.parametrize("kernel", ["torch", "cuequivariance"])
@pytest.mark.parametrize("in_place", [False, True])
def test_protenix(compare, in_place, kernel):
    from protenix.model.modules.pairformer import PairformerStack

    single, pair, _, mask = inputs()
    compare(
        PairformerStack(n_blocks=2, n_heads=2, c_z=DIM, c_s=SINGLE),
        [single, pair, mask],
        calls=4,
        swapped_only={"triangle_multiplicative": kernel},
        inplace_safe=in_place,
    )


OPENFOLD3 = {"no_blocks": 2, "transition_type": "swiglu", "blocks_per_ckpt": None, "inf": 1e9}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
def test_openfold3s_pairformer(compare, in_place, fused):
    from openfold3.core.model.latent.pairformer import PairFormerStack

    stack = PairFormerStack(
        c_s=SINGLE,
        c_z=DIM,
        c_hidden_pair_bias=8,
        no_heads_pair_bias=2,
        c_hidden_mul=8,
        c_hidden_pair_att=8,
        no_heads_pair=2,
        transition_n=2,
        pair_dropout=0.25,
        fuse_projection_weights=fused,
        **OPENFOLD3,
    )
    compare(stack, inputs(2), calls=4, inplace_safe=in_place)


@pytest.mark.parametrize("tri_mul_first", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
def test_openfold3s_template_stack(compare, in_place, tri_mul_first):
    from openfold3.core.model.latent.template_module import TemplatePairStack

    stack = TemplatePairStack(
        c_t=DIM,
        c_hidden_tri_att=8,
        c_hidden_tri_mul=8,
        no_heads=2,
        pair_transition_n=2,
        dropout_rate=0.25,
        tri_mul_first=tri_mul_first,
        fuse_projection_weights=False,
        ckpt_per_template=False,
        **OPENFOLD3,
    )
    _, templates, _, mask = inputs(2, 3)
    compare(stack, [templates, mask[:, :1]], calls=12, inplace_safe=in_place)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_esmfold(compare, device):
    from transformers.models.esm.configuration_esm import TrunkConfig
    from transformers.models.esm.modeling_esmfold import EsmFoldTriangularSelfAttentionBlock

    config = TrunkConfig(
        sequence_state_dim=SINGLE,
        pairwise_state_dim=DIM,
        sequence_head_width=8,
        pairwise_head_width=8,
    )
    compare(EsmFoldTriangularSelfAttentionBlock(config), inputs(2, device=device)[:3], calls=2)


@pytest.mark.parametrize(
    "path",
    [
        "openfold3.core.model.layers.triangular_multiplicative_update",
        "protenix.model.triangular.triangular",
    ],
)
def test_in_place_in_bfloat16_under_autocast(path, trimul_calls):
    module = importlib.import_module(path).TriangleMultiplicationOutgoing(DIM, DIM)
    z, mask = (each.bfloat16() for each in inputs(2)[1::2])
    exact = z.float() + randomised(module, "cpu")(z.float(), mask.float())
    hone.swap_trimul(module)
    with torch.autocast("cpu"):
        assert module(z, mask=mask, inplace_safe=True, _add_with_inplace=True) is z
    torch.testing.assert_close(z.float(), exact, atol=2e-2, rtol=2e-2)
    assert len(trimul_calls) == 1


def boltz_block():
    from boltz.model.layers.pairformer import PairformerModule

    sizes = {"num_heads": 2, "pairwise_head_width": 16, "pairwise_num_heads": 2}
    return PairformerModule(SINGLE, DIM, 1, v2=True, **sizes), inputs(2), {}


def protenix_block():
    from protenix.model.modules.pairformer import PairformerBlock

    sizes = {"c_hidden_mul": DIM, "c_hidden_pair_att": 16, "no_heads_pair": 2}
    single, pair, _, mask = inputs()
    block = PairformerBlock(n_heads=2, c_z=DIM, c_s=SINGLE, **sizes)
    return block, [single, pair, mask], {"inplace_safe": True, "chunk_size": 4}


def openfold3_block():
    from openfold3.core.model.latent.base_blocks import PairBlock

    sizes = {"c_hidden_mul": 8, "c_hidden_pair_att": 16, "no_heads_pair": 2, "transition_n": 4}
    block = PairBlock(
        c_z=DIM,
        transition_type="swiglu",
        pair_dropout=0.25,
        fuse_projection_weights=False,
        inf=1e9,
        **sizes,
    )
    return block, inputs(2)[1::2], {"inplace_safe": True}


@pytest.mark.parametrize("make", [boltz_block, protenix_block, openfold3_block])
def test_a_whole_block_is_closer_than_under_autocast(make, trimul_calls, layer_calls):
    block, arrays, options = make()
    block = randomised(block, "cpu").eval()
    # The last token is padding, so its row and column are wholly masked.
    arrays[-1][..., -1, :] = arrays[-1][..., -1] = 0

    def pair_result():
        result = block(*copy.deepcopy(arrays), **options)
        return result[-1] if isinstance(result, tuple) else result

    exact = pair_result()
    with torch.autocast("cpu"):
        theirs = pair_result()
    hone.swap(block)
    ours = pair_result()
    assert len(trimul_calls) == 2
    assert layer_calls == ["triangle_attention_update"] * 2 + ["transition"]
    # fp16 has three more bits than bf16.
    assert 4 * (ours - exact).norm() <= (theirs - exact).norm()


@pytest.mark.parametrize("chunks", [False, True])
def test_layers_stay_on_hone_at_a_larger_n(chunks, trimul_calls, layer_calls, sizes_tried):
    block, _, _ = protenix_block()
    hone.swap(block.eval())
    z, mask = torch.randn(19, 19, DIM), torch.ones(19, 19)
    block.tri_mul_out(z, mask, inplace_safe=chunks, _inplace_chunk_size=4)
    block.tri_att_start(z, mask, chunk_size=4 if chunks else None)
    block.pair_transition(z)
    assert len(trimul_calls + layer_calls) == 3
    # Only a chunked path needs a trial at the call's own N.
    assert sizes_tried.count(19) == 2 * chunks


@pytest.mark.parametrize("name", ["tri_att_start", "tri_att_end"])
def test_a_soft_mask_shuts_out_the_same_keys(name, layer_calls):
    layer = getattr(randomised(boltz_block()[0], "cpu").eval().layers[0], name)
    z, mask = torch.randn(1, 7, 7, DIM), torch.rand(1, 7, 7).mul(3).floor() / 2
    mask[0].fill_diagonal_(1)
    exact = layer(z, mask)
    hone.swap(layer)
    assert (layer(z, mask) - exact).norm() <= 3e-3 * exact.norm()
    assert layer_calls == ["triangle_attention_update"]


def test_the_other_forms_of_layer_are_recognised():
    from openfold3.core.model.layers.transition import ReLUTransition
    from transformers.models.esm.modeling_esmfold import EsmFoldTriangleAttention

    layers = [ReLUTransition(DIM, 2), EsmFoldTriangleAttention(DIM, 8, 2, starting=False)]
    assert hone.swap(torch.nn.ModuleList(layers)) == ["0", "1"]


def test_an_outer_product_mean_is_not_taken_for_a_transition():
    from openfold3.core.model.layers.outer_product_mean import OuterProductMean

    with pytest.raises(ValueError, match="has no module with the layers"):
        hone.swap(torch.nn.ModuleList([OuterProductMean(DIM, DIM, 8)]))
