"""What a checkpoint holds of the dataset."""

from typing import TYPE_CHECKING, Any

from ddpg_lightning.envs.global_state import generator_states, restore_generators
from ddpg_lightning.envs.recording import Recording
from ddpg_lightning.experience import migration
from ddpg_lightning.experience.clock import Clock
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.storage.part_state import restored, state_of, storable

if TYPE_CHECKING:
    from ddpg_lightning.experience.dataset import ExperienceDataset


def snapshot(dataset: "ExperienceDataset") -> dict[str, Any]:
    return {
        "collector": dataset.collector.state_dict(),
        "schedule": dataset.schedule.state_dict(),
        "scaling": dataset.scaling.state_dict(),
        "replay": dataset.replay.state_dict(),
        "second_buffer": dataset.second_buffer and dataset.second_buffer.state_dict(),
        "priorities": dataset.priorities and dataset.priorities.steps.state_dict(),
        "costs": [cost.state_dict() for cost in dataset.costs],
        "hindsight": dataset.hindsight and dataset.hindsight.state_dict(),
        "guide": dataset.guide and dataset.guide.state_dict(),
        "logged_steps": dataset.logged_steps,
        "integral_bounds": dataset.memory.integral_bounds.tolist(),
        "redraw_rng": dataset.redraw_rng.bit_generator.state,
        "generators": generator_states(),
        "seconds": dataset.clock.seconds,
        "recording": state_of(dataset.recording),
        "unsaved": storable(
            [each.unsaved() for each in dataset.round if each.whole[0] > each.observed]
        ),
    }


def restore(dataset: "ExperienceDataset", state: dict[str, Any]) -> None:
    dataset.collector.load_state_dict(state["collector"])
    dataset.failures.counts["training"] = dataset.collector.failures
    dataset.schedule.load_state_dict(state["schedule"])
    dataset.scaling.load_state_dict(state["scaling"])
    if "rows" in state["replay"]:  # version 1
        migration.restore_replay(dataset.replay, state["replay"], dataset.gamma, dataset.n_step)
        if dataset.second_buffer:
            migration.restore_second_buffer(dataset.second_buffer, state["second_buffer"])
    else:
        restore_generators(state["generators"])
        dataset.replay.load_state_dict(state["replay"])
        if dataset.priorities:
            dataset.priorities.steps.capacity = dataset.replay.steps.capacity
            dataset.priorities.steps.load_state_dict(state["priorities"])
        if dataset.second_buffer:
            dataset.second_buffer.load_state_dict(state["second_buffer"])
    for cost, saved in zip(dataset.costs, state.get("costs", []), strict=True):
        cost.load_state_dict(saved)
    restore_helpers(dataset, state)
    dataset.memory.integral_bounds[:] = state.get("integral_bounds", [])
    dataset.redraw_rng.bit_generator.state = state["redraw_rng"]
    dataset.recording = state["recording"] and Recording(**restored(state["recording"]))
    dataset.clock = Clock(state["seconds"])
    for unsaved in restored(state.get("unsaved", [])):
        episode = Episode.from_unsaved(unsaved)
        dataset.store(episode, begins=True)
        dataset.observe(episode)
    dataset.measured_at = None
    dataset.apply_recipe()


def restore_helpers(dataset: "ExperienceDataset", state: dict[str, Any]) -> None:
    """A run that began without hindsight, or without a guide, goes on so."""
    dataset.logged_steps, collector = state.get("logged_steps", 0), dataset.collector
    if dataset.hindsight and state.get("hindsight"):
        dataset.hindsight.load_state_dict(state["hindsight"])
    elif dataset.hindsight:
        dataset.stop_relabelling()
    if dataset.guide and state.get("guide"):
        dataset.guide.load_state_dict(state["guide"])
    elif dataset.guide:
        dataset.guide, collector.rules = None, collector.rules._replace(teacher=None)
