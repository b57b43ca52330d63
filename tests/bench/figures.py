"""Takes times, and lays them out as Markdown."""

import sys
import time
from statistics import median, quantiles


class Table:
    def __init__(self, title):
        self._title, self._columns, self._rows = title, [], {}

    def column(self, name):
        """Gives the function that records a figure. Each is also shown as it comes."""
        self._columns.append(name)

        def record(label, figure):
            self._rows.setdefault(label, {})[name] = figure
            print(f"  {name}: {label}: {figure}", file=sys.stderr, flush=True)

        return record

    def __str__(self):
        lines = [[self._title, *self._columns], ["---"] * (1 + len(self._columns))]
        for label, figures in self._rows.items():
            lines.append([label, *(figures.get(name, "") for name in self._columns)])
        return "\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def each(work, inputs):
    return [seconds(work, input) for input in inputs]


def milliseconds(value):
    return f"{value * 1000:,.{0 if value >= 0.00995 else 1}f}"


def typical(times):
    return f"{milliseconds(median(times))} ms"


def spread(times):
    """The median and the 95th percentile, or the only time."""
    if len(times) == 1:
        return milliseconds(times[0])
    p95 = quantiles(times, n=20, method="inclusive")[-1]
    return f"{milliseconds(median(times))}, {milliseconds(p95)}"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"
