"""One small convolutional net on scikit-learn's digits, over real, complex and quaternion numbers.

Each net has as many reals in each layer, so the larger algebras have fewer parameters.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Complex, Quaternion, Real
from gentensor.nn.functional import cross_entropy, relu
from plotting import plot_curves

BATCH = 64


def network(algebra, dimension):
    narrow, wide = 16 // dimension, 32 // dimension
    return nn.Sequential(
        lambda images: images.astype(algebra),
        nn.Conv2d(1, narrow, 3, padding="same", algebra=algebra),
        nn.BatchNorm(narrow, algebra=algebra),
        relu,
        nn.Conv2d(narrow, wide, 3, padding="same", algebra=algebra),
        nn.BatchNorm(wide, algebra=algebra),
        relu,
        nn.MaxPool(2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(16 * wide, 10, algebra=algebra),
        abs,
    )


@gt.compile
def learn(model, optimizer, images, labels):
    optimizer.zero_grad()
    loss = cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return loss


def train(name, model, images, labels, epochs):
    optimizer, random = optim.AdamW(model.parameters(), lr=5e-3), np.random.default_rng(0)
    schedule, losses = optim.CosineAnnealingLR(optimizer, epochs), []
    for epoch in range(1, epochs + 1):
        batches, total = np.array_split(random.permutation(len(labels)), len(labels) // BATCH), 0
        for batch in batches:
            total += learn(model, optimizer, images[batch], labels[batch]).item()
        schedule.step()
        losses.append(total / len(batches))
        print(f"{name:10} epoch {epoch:2}  loss {losses[-1]:.4f}", flush=True)
    return losses


def main(epochs=12, output="digits.png", scalar=gt.float32):
    """Returns, for each algebra, the held-out accuracy and the number of real parameters."""
    digits = load_digits()
    images = gt.tensor(digits.images[..., None] / 16, scalar)
    seen, unseen = train_test_split(np.arange(len(images)), random_state=0, stratify=digits.target)
    curves, results = {}, {}
    for name, algebra, dimension in (
        ("real", Real, 1),
        ("complex", Complex, 2),
        ("quaternion", Quaternion, 4),
    ):
        gt.random.seed(0)
        model = network(algebra[scalar], dimension)
        curves[name] = train(name, model, images[seen], gt.tensor(digits.target[seen]), epochs)
        guesses = model.eval()(images[unseen]).argmax(-1).numpy()
        results[name] = (
            np.mean(guesses == digits.target[unseen]),
            sum(p.components.size for p in model.parameters()),
        )
    for name, (accuracy, size) in results.items():
        print(
            f"{name:10} {accuracy:.1%} of {len(unseen)} held-out digits, {size:,} real parameters"
        )
    plot_curves(curves, output, x="epoch")
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scalar", choices=["float32", "bfloat16", "float16"], default="float32")
    main(scalar=getattr(gt, parser.parse_args().scalar))
