"""The plot that the training examples share."""

from matplotlib.figure import Figure


def plot_curves(curves, path, *, x="step", y="loss"):
    """One line for each list of values, by name, on a logarithmic scale."""
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for name, values in curves.items():
        axes.semilogy(range(1, len(values) + 1), values, label=name)
    axes.set(xlabel=x, ylabel=y)
    axes.legend()
    figure.savefig(path)
    print(f"Wrote {path}")
