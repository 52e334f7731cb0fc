"""Prunes half of GPT-2's weights, and compares the compressed model with the same weights run dense.

It needs the packages torch and transformers, and downloads the model at its first run.
"""

import argparse
import copy

import torch
import transformers

import gpuspk.torch

TEXT = (
    "The river rises in the hills to the north of the town, and for most of the year it is "
    "shallow enough to cross on foot. In the spring, when the snow melts, the water covers the "
    "fields on both sides of the road. The first bridge was built of wood, and was carried away "
    "by a flood within ten years. The people of the town then built one of stone, which is still "
    "in use today."
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="openai-community/gpt2")
parser.add_argument("--dtype", default="float16", choices=["float32", "float16", "bfloat16"])
parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
options = parser.parse_args()
torch.set_grad_enabled(False)

tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
tokens = tokenizer(TEXT, return_tensors="pt").input_ids.to(options.device)
exact = transformers.AutoModelForCausalLM.from_pretrained(options.model).to(options.device).eval()


def prune(layer, inputs):
    """Wanda (Sun and others, 2023): each output keeps the larger half of |weight| * norm(input)."""
    scores = layer.weight.abs() * inputs[0].flatten(0, 1).norm(dim=0)[:, None]
    layer.weight *= scores > scores.median(dim=0).values


def perplexity(logits):
    return torch.nn.functional.cross_entropy(logits[:-1], tokens[0, 1:]).exp()


def logits_of(model):
    return model(tokens).logits[0].float()


print(f"before pruning: perplexity {perplexity(logits_of(exact)):.2f}")
layers = [each for each in exact.modules() if isinstance(each, transformers.Conv1D)]
hooks = [layer.register_forward_pre_hook(prune) for layer in layers]
exact(tokens)  # a real pruning would take its norms from other and longer texts
for hook in hooks:
    hook.remove()

dense = copy.deepcopy(exact).to(getattr(torch, options.dtype))
exact.load_state_dict(dense.state_dict())  # the same weights, with all arithmetic in float32
sparse = gpuspk.torch.sparsify(copy.deepcopy(dense), force=True)
replaced = sum(isinstance(each, gpuspk.torch.SparseLinear) for each in sparse.modules())
print(f"{replaced} of {len(layers)} pruned layers are compressed")

reference = logits_of(exact)
print(f"dense in float32: perplexity {perplexity(reference):.2f}")
for name, model in ("dense", dense), ("compressed", sparse):
    logits = logits_of(model)
    error = (logits - reference).norm() / reference.norm()
    same = (logits.argmax(1) == reference.argmax(1)).sum()
    print(
        f"{name} in {options.dtype}: perplexity {perplexity(logits):.2f}, relative error of the "
        f"logits {error:.1e}, same likeliest token at {same} of {len(logits)} places"
    )
