from functools import partial

import pytest

from ddpg_lightning.plant import fitting, identify, scoring


def shorten_fits(patch, episodes=10):
    patch.setattr(fitting, "TRAINED_HORIZON", 2)
    patch.setattr(identify, "fit_model", partial(fitting.fit_model, updates=12))
    patch.setattr(identify, "fit_function", partial(fitting.fit_function, updates=600))
    patch.setattr(scoring, "MOST_EPISODES", episodes)


@pytest.fixture(scope="module", autouse=True)
def short_fits():
    with pytest.MonkeyPatch.context() as patch:
        shorten_fits(patch)
        yield
