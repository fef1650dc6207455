"""Draws the curves that budgets.py measures. Arguments: the file to write, and the curves as JSON."""
import json
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

PANELS = {"time": "CPU time, against clang -O2", "memory": "RSS less that of clang -O2, KiB",
          "held": "Resident code at exit, %"}
# Told apart by shape as well, for print and for readers who are colour-blind.
STYLES = (("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "^"))


def draw(path: Path, curves: list[dict]) -> None:
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "thaw", "font.size": 9, "axes.spines.top": False,
                     "axes.spines.right": False})
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    panels = dict(zip(PANELS, figure.subplots(1, len(PANELS))))
    for key, axes in panels.items():
        for curve, (colour, marker) in zip(curves, STYLES):
            axes.plot(curve["budget"], curve[key], color=colour, marker=marker, markersize=4, label=curve["name"])
        axes.set(title=PANELS[key], xlabel="Budget, % of the code that runs", xlim=(0, 104))
        axes.grid(alpha=0.25)
    for key, ends in (("time", (1, 1)), ("memory", (0, 0)), ("held", (0, 104))):
        panels[key].plot((0, 104), ends, color="grey", linestyle="--", linewidth=1, zorder=0)
    panels["time"].set_ylim(0, 1.1 * panels["time"].get_ylim()[1])
    panels["held"].legend(frameon=False, loc="lower right")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw(Path(sys.argv[1]), json.loads(sys.argv[2]))
