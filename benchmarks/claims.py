"""The experiments of docs/results.md beside the suite: python benchmarks/claims.py [NAME ...]

Each makes the runs that its file in benchmarks/results lacks, so it may be stopped at any time.
"""

import sys

from experiments import ablation, article, hardcore, other_tasks, paper, wide_tasks, workers
from experiments.rows import row_with_best
from experiments.sweeping import complete
from publishing.pages import rewrite_pages
from publishing.plots import draw_hardcore_curves, draw_paper_curves, draw_wide_curves

EXPERIMENTS = {
    "ablation": lambda: complete("ablation", ablation.variants(), ablation.measure),
    "article": lambda: complete("article", article.variants(), row_with_best),
    "hardcore": lambda: complete("hardcore", hardcore.variants(), hardcore.measure),
    "other": lambda: complete("other", other_tasks.variants(), row_with_best),
    "paper": lambda: complete("paper", paper.variants(), paper.measure),
    "slow": lambda: complete("slow", workers.SLOW),
    "wide": lambda: complete("wide", wide_tasks.variants(), wide_tasks.measure),
    "wide-effort": lambda: complete("wide", wide_tasks.with_more_effort(), wide_tasks.measure),
    "workers": lambda: complete("workers", workers.LEARNING),
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - EXPERIMENTS.keys():
        raise SystemExit(f"No experiment {unknown.pop()}. There are: {', '.join(EXPERIMENTS)}.")
    for name in sys.argv[1:] or EXPERIMENTS:
        EXPERIMENTS[name]()
    draw_hardcore_curves()
    draw_paper_curves()
    draw_wide_curves()
    rewrite_pages()
