"""The baseline for a classifier, in stock PyTorch and with no part of this project.

plain.py sweep|fit FOLDER WEIGHTS NETWORK [EPOCHS]
"""

import json
import sys

import timm
import torch
from torch.nn import functional

from tests.benchmarks.epochs import loader
from tests.benchmarks.plain_feed import JpegPairs

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


def load(network, weights):
    model = timm.create_model(network)
    model.load_state_dict(torch.load(weights))
    return model.to(DEVICE)


def sweep(folder, weights, network):
    model, bits, right = load(network, weights).eval(), {}, {}
    for quality in (30, 20, 15, 10, 7, 5):
        right[quality] = bits[quality] = 0
        pairs = JpegPairs(f"{folder}/test", quality, with_pristine=False)
        for coded, _, labels, sizes in loader(pairs, 32, pin_memory=GPU):
            with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16, GPU):
                right[quality] += model(coded.to(DEVICE)).argmax(1).cpu().eq(labels).sum().item()
            bits[quality] += sizes.sum().item()
    print(json.dumps({"bits": bits, "right": right}))


def fit(folder, weights, network, epochs):
    student, teacher = load(network, weights), load(network, weights).eval()
    adam = torch.optim.Adam(student.parameters(), 1e-5)
    options = {"shuffle": True, "persistent_workers": True, "pin_memory": GPU}
    batches = loader(JpegPairs(f"{folder}/train"), 32, **options)
    for _ in range(int(epochs)):
        for coded, pristine, labels, _ in batches:
            with torch.autocast(DEVICE, torch.bfloat16, GPU):
                with torch.no_grad():
                    taught = teacher(pristine.to(DEVICE)).softmax(1)
                scores = student(coded.to(DEVICE)).log_softmax(1)
                loss = functional.nll_loss(scores, labels.to(DEVICE))
                loss = loss + functional.kl_div(scores, taught, reduction="batchmean")
            adam.zero_grad()
            loss.backward()
            adam.step()
    print(loss.item())


if __name__ == "__main__":
    {"sweep": sweep, "fit": fit}[sys.argv[1]](*sys.argv[2:])
