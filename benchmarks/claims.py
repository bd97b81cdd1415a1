"""The experiments of docs/results.md beside the suite: python benchmarks/claims.py [NAME ...]

Each makes the runs that its file in benchmarks/results lacks, so it may be stopped at any time.
"""

import sys

from learning_parts import ablation, article, hardcore, mujoco_tasks, other_tasks, paper, peer
from learning_parts.experiments import complete
from learning_parts.pages import rewrite_pages
from learning_parts.plots import draw_hardcore_curves, draw_paper_curves
from learning_parts.runs import row_with_best
from learning_parts.tasks import RESULTS, ROOT

EXPERIMENTS = {
    "ablation": lambda: complete(RESULTS / "ablation.csv", ablation.trials()),
    "article": lambda: complete(RESULTS / "article.csv", article.trials(), row_with_best),
    "hardcore": hardcore.complete_hardcore,
    "mujoco": lambda: complete(
        RESULTS / "mujoco.csv", mujoco_tasks.trials(), mujoco_tasks.measure, ROOT / "studies/mujoco"
    ),
    "other": lambda: complete(RESULTS / "other.csv", other_tasks.trials(), row_with_best),
    "paper": lambda: complete(RESULTS / "paper.csv", paper.trials(), paper.measure),
    "sb3": peer.complete_peer,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - EXPERIMENTS.keys():
        raise SystemExit(f"No experiment {unknown.pop()}. There are: {', '.join(EXPERIMENTS)}.")
    for name in sys.argv[1:] or EXPERIMENTS:
        EXPERIMENTS[name]()
    draw_hardcore_curves()
    draw_paper_curves()
    rewrite_pages()
