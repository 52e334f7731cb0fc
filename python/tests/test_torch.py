"""gpuspk.torch: compressed layers inside PyTorch's models."""

import copy
import gc
import io
import pickle
import weakref

import pytest

import gpuspk

torch = pytest.importorskip("torch")
prune = pytest.importorskip("torch.nn.utils.prune")
nn, sparsify, SparseLinear = torch.nn, gpuspk.torch.sparsify, gpuspk.torch.SparseLinear


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    torch.manual_seed(0)
    if request.param == "cuda":
        request.getfixturevalue("gpu")
        if not torch.cuda.is_available():
            pytest.skip("PyTorch has no GPU")
    return request.param


def pruned(model, share=0.7):
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 2:
                weight *= torch.rand_like(weight) >= share
    return model.eval()


def perceptron(device="cpu", dtype=torch.float32):
    layers = nn.Linear(67, 130), nn.GELU(), nn.Linear(130, 9, bias=False)
    return pruned(nn.Sequential(*layers)).to(device, dtype)


def compressed(model):
    return sparsify(copy.deepcopy(model), force=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("leading", [(), (0,), (3, 5), (200,)], ids=str)
def test_errors_are_no_larger_than_the_dense_layers(device, dtype, leading):
    dense = pruned(nn.Linear(515, 131)).to(device, dtype)
    x = torch.randn(515, *leading, dtype=dtype, device=device).movedim(0, -1)
    y, exact = compressed(dense)(x), copy.deepcopy(dense).double()(x.double())
    assert (y.shape, y.dtype, y.device) == (exact.shape, dtype, x.device)
    # The order of a sum in float32 changes its error by a small factor.
    assert (y - exact).norm() <= (4 if dtype == torch.float32 else 1.01) * (dense(x) - exact).norm()


def test_layers_that_should_stay_do_and_the_others_are_freed():
    shared = pruned(nn.Linear(512, 512), 0.97)
    model = nn.ModuleDict({"first": shared, "again": shared, "full": nn.Linear(512, 512)})
    model.update({"embedding": nn.Embedding(512, 512), "head": nn.Linear(512, 512)})
    model.head.weight = pruned(model.embedding, 0.97).weight
    for name in "hooked", "infinite", "wide":
        model[name] = copy.deepcopy(shared)
    model.hooked.register_forward_hook(lambda module, x, y: 2 * y)
    model.wide.double()
    model.infinite.weight.data[0, 0] = torch.inf
    weights, lines = weakref.ref(shared.weight), []
    del shared
    assert sparsify(model, log=lines.append) is model
    assert [name for name, each in model.items() if isinstance(each, SparseLinear)] == [
        "first",
        "again",
    ]
    assert model.first is model.again
    assert weights() is None
    words = ["pruned", "not be faster", "tied", "hooks", "finite", "no plain"]
    assert [word in line for word, line in zip(words, lines, strict=True)] == [True] * 6


def test_masks_and_parametrisations_are_applied():
    model, x = perceptron(), torch.randn(4, 67)
    prune.l1_unstructured(model[0], "weight", 0.9)
    prune.l1_unstructured(model[0], "bias", 0.5)
    nn.utils.parametrizations.weight_norm(model[2])
    model[0].weight_orig.data *= 2  # which model[0].weight does not show until the next forward
    expected = model(x)
    model[0].weight = torch.zeros(130, 67)
    sparsify(model, force=True)
    assert not list(model.parameters())
    torch.testing.assert_close(model(x), expected)


def test_a_parent_may_read_the_weights_but_not_change_them(device):
    dense = pruned(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)).to(device)
    model, x = compressed(dense), torch.randn(2, 5, 32, device=device)
    with torch.no_grad():
        torch.testing.assert_close(model(x), dense(x), atol=1e-4, rtol=0)
    layer = model.linear1
    assert isinstance(layer, SparseLinear)
    assert torch.equal(layer.weight, dense.linear1.weight)
    assert torch.equal(layer.weight.T[1:].reshape(-1), dense.linear1.weight.T[1:].reshape(-1))
    assert layer.weight.tolist() == dense.linear1.weight.tolist()
    assert layer.bias.numpy(force=True).tolist() == dense.linear1.bias.tolist()
    for twin in copy.deepcopy(layer.weight), pickle.loads(pickle.dumps(layer.weight)):
        assert torch.equal(twin.neg_(), -dense.linear1.weight)
    for change in (
        layer.weight.zero_,
        layer.weight[:3].T.zero_,
        layer.weight.chunk(2)[1].zero_,
        layer.bias.data.zero_,
        lambda: layer.bias.__setitem__(0, 1),
        lambda: setattr(layer, "weight", dense.linear1.weight),
    ):
        with pytest.raises(RuntimeError, match="in place"):
            change()


def test_a_model_is_saved_loaded_and_moved(device):
    dense, other = perceptron(device, torch.bfloat16), perceptron(device, torch.bfloat16)
    model, x = compressed(dense), torch.randn(3, 67, device=device).bfloat16()
    torch.testing.assert_close(model.state_dict(), dense.state_dict(), atol=0, rtol=0)
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for twin in torch.load(file, weights_only=False), copy.deepcopy(model):
        assert torch.equal(twin(x), model(x))
    model.load_state_dict(other.state_dict())
    assert torch.equal(model(x), compressed(other)(x))
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*0.bias.*0.weight has shape"):
        model.load_state_dict({"0.weight": x})
    x = x.to("cpu", torch.float32)
    torch.testing.assert_close(model.to(x)(x), other.to(x)(x))


def test_gradients_autocast_and_misfits(device):
    dense, x = perceptron(device), torch.randn(3, 67, device=device, requires_grad=True)
    model = compressed(dense)
    torch.testing.assert_close(*(torch.autograd.grad(m(x).sum(), x) for m in (model, dense)))
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(model(x), dense(x), atol=0.01, rtol=0)
    with pytest.raises(ValueError, match="rows of 67"):
        model(x[:, 1:])
    with pytest.raises(TypeError, match="float64"):
        model(x.double())


def test_a_model_compiles_into_one_graph(device):
    model = compressed(perceptron(device, torch.float16))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows in 2, 7:
        x = torch.randn(rows, 67, device=device).half().requires_grad_()
        assert torch.equal(compiled(x), model(x))
    model.load_state_dict(perceptron(device, torch.float16).state_dict())
    gc.collect()
    assert torch.equal(compiled(x), model(x))


def test_a_parent_that_reads_the_weights_compiles_into_one_graph(device):
    dense, x = perceptron(device)[0], torch.randn(3, 67, device=device)

    def parent(layer):
        return layer(input=x.to(layer.weight.dtype)) + x @ layer.weight.T + layer.bias

    compiled = torch.compile(parent, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(compressed(dense)), parent(dense))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("layout", [torch.jagged, torch.strided], ids=str)
def test_sequences_may_have_several_lengths(device, layout):
    dense = perceptron(device)[0]
    x = torch.nested.nested_tensor([torch.randn(n, 67) for n in (3, 5)], layout=layout).to(device)
    with torch.no_grad():
        ours, expected = compressed(dense)(x), dense(x)
    torch.testing.assert_close(ours.unbind(), expected.unbind())
    assert (ours - expected).is_nested


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_cuda_graph_replays_on_new_inputs(device, rows):
    model = compressed(perceptron(device, torch.float16))
    x, graph = torch.zeros(rows, 67, device=device).half(), torch.cuda.CUDAGraph()
    model(x)
    with torch.cuda.graph(graph):
        y = model(x)
    x.normal_()
    graph.replay()
    assert torch.equal(y, model(x))
    gpuspk.release_graphs()


def test_gpt2_gives_the_dense_logits(device):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=2, n_embd=48, n_head=2, vocab_size=99)
    dense = pruned(transformers.GPT2LMHeadModel(config), 0.5).to(device)
    model, tokens = compressed(dense), torch.arange(7, device=device)[None]
    assert sum(isinstance(each, SparseLinear) for each in model.modules()) == 8
    assert not isinstance(model.transformer.h[0].attn.c_proj, nn.Linear)  # its weight is transposed
    torch.testing.assert_close(model(tokens).logits, dense(tokens).logits)
    torch.testing.assert_close(model.state_dict(), dense.state_dict(), atol=0, rtol=0)


def test_a_vocabulary_is_resized_after_its_head_was_compressed(device):
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        num_hidden_layers=1,
        hidden_size=48,
        intermediate_size=64,
        num_attention_heads=2,
        vocab_size=99,
    )
    dense = pruned(transformers.LlamaForCausalLM(config)).to(device)
    model, tokens = compressed(dense), torch.arange(7, device=device)[None]
    assert isinstance(model.lm_head, SparseLinear)
    model.init_weights()  # which skips the layers that are marked as having theirs
    model.resize_token_embeddings(120)
    sparsify(model, force=True)
    assert isinstance(model.lm_head, SparseLinear)
    logits = model(tokens).logits
    assert logits.shape == (1, 7, 120)
    torch.testing.assert_close(logits[..., :99], dense(tokens).logits)


def test_falcons_layers_are_replaced(device):
    transformers = pytest.importorskip("transformers")
    config = transformers.FalconConfig(
        num_hidden_layers=1, hidden_size=48, num_attention_heads=2, vocab_size=99, bias=True
    )
    dense = pruned(transformers.FalconForCausalLM(config), 0.5).to(device)
    model, tokens = compressed(dense), torch.arange(7, device=device)[None]
    assert sum(isinstance(each, SparseLinear) for each in model.modules()) == 4
    torch.testing.assert_close(model(tokens).logits, dense(tokens).logits)
