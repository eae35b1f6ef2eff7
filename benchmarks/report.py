"""The results as a Markdown table, and as a chart."""

from benchmarks import timing

COLUMNS = {
    "Work": 44,
    "Ours, ms": 0,
    "Fastest peer": 22,
    "Its ms": 0,
    "Ratio": 8,
    "Range": 14,
    "Aim": 4,
    "Of the limit": 0,
}


class Table:
    """Prints each line as it comes. `columns` has each heading, and any greater width."""

    def __init__(self, columns):
        self._widths = [max(len(heading), width) for heading, width in columns.items()]
        self._head = f"\n{self._line(columns)}\n{self._line(['-' * n for n in self._widths])}\n"

    def _line(self, cells):
        return f"| {' | '.join(map(str.ljust, cells, self._widths))} |"

    def add(self, cells):
        print(self._head + self._line(cells), flush=True)
        self._head = ""


def figure(number):
    return f"{number:.3g}" if number < 1000 else f"{number:.0f}"


def marked(ratio, aim):
    return f"{ratio:.2f}" if ratio >= aim else f"**{ratio:.2f}**"


def run(rows, rounds, limit):
    """Measure and print each row, with a miss in bold. `limit(kind)` is the machine's best rate."""
    table, results = Table(COLUMNS), []
    for row in rows:
        contest = row.set_up()
        result = timing.measure(contest, rounds)
        amount, kind = contest.work or (0, None)
        times = [figure(result.ours * 1e3), result.peer, figure(result.theirs * 1e3)]
        ratio = marked(result.ratio, row.aim)
        spread = f"{min(result.ratios):.2f} to {max(result.ratios):.2f}"
        share = f"{amount / result.ours / limit(kind):.0%}" if kind and limit else ""
        table.add([row.name, *times, ratio, spread, str(row.aim), share])
        results.append((row, result.ratio))
    return results


def chart(results, title, path):
    from matplotlib.figure import Figure

    picture = Figure(figsize=(9, 1 + 0.19 * len(results)), layout="constrained")
    axes = picture.subplots()
    names, ratios = [row.name for row, _ in results], [ratio for _, ratio in results]
    colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.set(xscale="log", title=title, xlabel="times as fast as the peer")
    axes.set_xticks(ticks := [0.2, 0.5, 1, 2, 5, 10, 20, 50], map(str, ticks))
    axes.tick_params(axis="y", labelsize=8)
    axes.set_ylim(len(results) - 0.3, -0.7)
    axes.grid(axis="x", alpha=0.3)
    picture.savefig(path, dpi=100)
