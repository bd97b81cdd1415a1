"""The dataset's recipe anneals now. This goes once `assemble` no longer builds it."""

import pytorch_lightning as pl


class Annealing(pl.Callback):
    def __init__(self, *_: object) -> None:
        pass
