"""The results as a Markdown table, and as a chart."""

from benchmarks import timing

HEADINGS = ["Work", "Ours, ms", "Fastest peer", "Its ms", "Ratio", "Range", "Aim", "Of the limit"]
WIDTHS = [44, 8, 22, 6, 8, 14, 4, 12]


def _line(cells):
    print("|", " | ".join(map(str.ljust, cells, WIDTHS)), "|", flush=True)


def _figure(number):
    return f"{number:.3g}" if number < 1000 else f"{number:.0f}"


def run(rows, rounds, limit):
    """Measure and print each row, with a miss in bold. `limit(kind)` is the machine's best rate."""
    _line(HEADINGS)
    _line(["-" * width for width in WIDTHS])
    results = []
    for row in rows:
        contest = row.set_up()
        result = timing.measure(contest, rounds)
        amount, kind = contest.work or (0, None)
        times = [_figure(result.ours * 1e3), result.peer, _figure(result.theirs * 1e3)]
        ratio = f"{result.ratio:.2f}" if result.ratio >= row.aim else f"**{result.ratio:.2f}**"
        spread = f"{min(result.ratios):.2f} to {max(result.ratios):.2f}"
        share = f"{amount / result.ours / limit(kind):.0%}" if kind and limit else ""
        _line([row.name, *times, ratio, spread, str(row.aim), share])
        results.append((row, result.ratio))
    return results


def chart(results, title, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.25 * len(results)), layout="constrained")
    axes = figure.subplots()
    names, ratios = [row.name for row, _ in results], [ratio for _, ratio in results]
    colours = ["tab:blue" if ratio >= row.aim else "tab:orange" for row, ratio in results]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter([row.aim for row, _ in results], names, marker="|", color="black", label="aim")
    axes.set(xscale="log", title=title, xlabel="times as fast as the peer (orange misses its aim)")
    axes.set_xticks(ticks := [0.2, 0.5, 1, 2, 5, 10, 20], map(str, ticks))
    axes.set_ylim(len(results) - 0.3, -0.7)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)
