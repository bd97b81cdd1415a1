"""The fused inner loop: cuts a block's work into jobs, and hands them to the threads."""

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.backends.fused.adam import Adam
from ddpg_lightning.agent.backends.fused.addresses import (
    address,
    describe,
    describe_adam,
    plan_for,
    samples,
    target_samples,
)
from ddpg_lightning.agent.backends.fused.compiling import compiled
from ddpg_lightning.agent.backends.fused.encoder import fit_encoder
from ddpg_lightning.agent.backends.fused.gradients import Model, Objective
from ddpg_lightning.agent.backends.fused.jobs import fit_block
from ddpg_lightning.agent.backends.fused.layout import (
    ACTOR_LOSS,
    FLOAT_BYTES,
    WHOLE,
    Block,
    Memory,
    Plan,
    Samples,
    Scratch,
    Side,
    Workspace,
    panels_in,
)
from ddpg_lightning.agent.backends.fused.predicting import (
    AS_IT_IS,
    MEAN_OF_BINS,
    TANH,
    Reading,
    embed,
    predict,
)
from ddpg_lightning.agent.backends.fused.team import Team, alone, default_threads
from ddpg_lightning.agent.losses import (
    CRITIC_TERMS,
    ActorLoss,
    BlockLosses,
    CriticLoss,
    critic_term,
)

# Work is counted in parameters × samples. A share of less than the first loses more in moving
# weights between cores than it gains, and a call of less than the second in waking a thread.
LEAST_SHARE = 8_000_000
LEAST_THREADED_CALL = 20_000_000
LEAST_UPDATES_APART, MOST_NUMBERS_COPIED = 8, 2**23
NEVER = 2**62
NO_ACTIONS = Samples(0, 0, 0, 0, features=0)
Task = Callable[[], None]


class Job(NamedTuple):
    """What `fit_block` takes."""

    actor: Model
    critics: Model
    g: Model
    actor_adam: Adam
    critic_adam: Adam
    objective: Objective
    block: Block
    side: Side
    scratch: Scratch


class FusedLoop:
    """`DDPGAgent`'s updates and forward passes, for the built-in networks and losses."""

    def __init__(self, threads: int | None) -> None:
        """With no count given, a second thread takes only work that it leaves bit for bit."""
        self.threads, self.most_shares = threads or default_threads(), threads or 1
        self.team = Team(self.threads)
        self.workspace = functools.cache(lambda *plans, owner=None: Workspace(*plans))
        self.tapes = functools.cache(lambda rows: Memory(self.threads * rows))
        self.copies = torch.empty(0)

    def warm_up(self, has_encoder: bool = False) -> None:
        """Compile the kernels, or load them from the cache."""
        compiled(fit_block)
        compiled(predict)
        if has_encoder:
            compiled(fit_encoder)
            compiled(embed)

    def actions(self, actor: nn.Module, observations: Tensor) -> Tensor:
        return self.predict(actor, Reading(TANH, 0), observations, None)[0]

    def values(
        self, critics: Any, observations: Tensor, actions: Tensor, support: Tensor | None = None
    ) -> Tensor:
        """[K, N]. Critics with bins need the value of each, as `support`."""
        reading = Reading(AS_IT_IS, 0)
        if support is not None:
            reading = Reading(MEAN_OF_BINS, address(support, critics.layers[-1].outputs))
        return self.predict(critics, reading, observations, actions).squeeze(2)

    def predict(
        self, network: nn.Module, reading: Reading, observations: Tensor, actions: Tensor | None
    ) -> Tensor:
        (plan, model), count = describe(network), len(observations)
        size = 1 if reading.kind == MEAN_OF_BINS else plan.shape.outputs
        out = torch.empty(plan.shape.members, count, size, dtype=torch.float32)
        action_size = 0 if actions is None else actions.shape[-1]
        self.team.run(
            compiled(predict),
            min(self.threads, panels_in(count)),
            work(plan, count) >= LEAST_THREADED_CALL,
            model,
            reading,
            samples(observations, count, plan.shape.inputs - action_size),
            NO_ACTIONS if actions is None else samples(actions, count, action_size),
            count,
            self.tapes(plan.shape.tape_rows).address,
            out.data_ptr(),
        )
        return out

    def embedded(self, encoder: Any, observations: Tensor, actions: Tensor) -> Tensor:
        f, g, count = describe(encoder.f)[1], describe(encoder.g)[1], len(observations)
        out = torch.empty(count, g.shape.inputs + g.shape.outputs, dtype=torch.float32)
        rows = out.shape[1] + max(f.shape.tape_rows, g.shape.tape_rows)
        self.team.run(
            compiled(embed),
            min(self.threads, panels_in(count)),
            work(g, count) >= LEAST_THREADED_CALL,
            f,
            g,
            samples(observations, count, f.shape.inputs),
            samples(actions, count, g.shape.inputs - f.shape.outputs),
            count,
            self.tapes(rows).address,
            rows,
            out.data_ptr(),
        )
        return out

    def fit(
        self,
        learner: Any,
        observations: Tensor,
        actions: Tensor,
        targets: Tensor,
        outputs: Tensor,
        beside: Sequence[Task] = (),
    ) -> BlockLosses:
        """Make U updates. Shapes: [U, batch, observation], [U, batch, action], [K, U, batch].

        It fills `outputs` with the critics' own. `beside` is other work, for a thread that is idle.
        """
        data, updates = (observations, actions, targets, outputs), len(observations)
        job, space = self.job(
            learner, learner.critics, learner.critic_optimizer, objective_of(learner), *data
        )
        turns = actor_turns(learner, updates)
        copied = turns * job.objective.climbed * job.critics.shape.parameters
        loss = learner.critic_loss
        if (
            space.shares == 1
            and not (loss.mean_error or loss.disagreement)  # which tie the critics together
            and updates >= LEAST_UPDATES_APART
            and is_long(job)
            and copied <= MOST_NUMBERS_COPIED
        ):
            self.copies.resize_(copied)
            self.fit_apart(learner, job, beside)
            fitted = outputs.flatten(1), targets.flatten(1)
            terms = [updates * critic_term(name, *fitted).mean().item() for name in CRITIC_TERMS]
            sums = [*terms, space.totals()[ACTOR_LOSS]]
        else:
            self.team.run(compiled(fit_block), space.shares, is_long(job), *job)
            self.team.together(beside, wake_helpers=False)
            sums = space.totals()
        return finish(learner, updates, sums)

    def fit_apart(self, learner: Any, job: Job, beside: Sequence[Task]) -> None:
        """Each critic alone, and then the actor. One network at a time also stays in the cache."""
        plans = (
            describe(learner.actor)[0],
            plan_for(learner.critics.layers, 1, learner.critics.in_bf16),
        )
        block, adam, copies, tasks = job.block, job.critic_adam, self.copies.data_ptr(), []
        for member in range(job.critics.shape.members):
            space = self.workspace(*plans, 1, owner=member)
            start = member * FLOAT_BYTES * job.critics.shape.parameters
            first_target = block.targets.start + member * FLOAT_BYTES * block.targets.feature_step
            own = job._replace(
                critics=Model(plans[1].shape, job.critics.weights + start),
                critic_adam=adam._replace(mean=adam.mean + start, square=adam.square + start),
                block=block._replace(
                    targets=block.targets._replace(start=first_target, features=1),
                    outputs=block.outputs + member * FLOAT_BYTES * block.updates * block.batch,
                    sums=space.sums_address,
                ),
                side=Side(True, False, member, copies),
                scratch=space.scratch,
            )
            tasks.append(partial(alone, compiled(fit_block), *own))
        self.team.together(tasks)
        actors = job._replace(side=Side(False, True, 0, copies))
        self.team.together([partial(alone, compiled(fit_block), *actors), *beside])

    def fit_cost_critics(
        self, learner: Any, observations: Tensor, actions: Tensor, targets: Tensor
    ) -> None:
        """A block of squared errors, in which the actor's turn never comes."""
        critics, loss = learner.cost_critics, CriticLoss(own_error=1.0)
        objective = Objective(loss, ActorLoss(), NEVER, 0, 1, 0, 0, describe(critics)[1], 0)
        data = observations, actions, targets, torch.empty(targets.shape)
        job, space = self.job(learner, critics, learner.cost_optimizer, objective, *data)
        self.team.run(compiled(fit_block), space.shares, is_long(job), *job)
        count_steps(learner.cost_optimizer, critics, len(observations))

    def job(
        self,
        learner: Any,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        objective: Objective,
        observations: Tensor,
        actions: Tensor,
        targets: Tensor,
        outputs: Tensor,
    ) -> tuple[Job, Workspace]:
        actor_plan, actor = describe(learner.actor)
        critic_plan, critics = describe(network)
        g_plan, g = describe(learner.slow_encoder.g) if learner.slow_encoder else (None, actor)
        observation_size = actor.shape.inputs
        action_size = actor.shape.outputs + (2 * g.shape.outputs if g_plan else 0)
        if critics.shape.inputs != observation_size + action_size:
            raise ValueError("The critics do not fit the actor.")
        updates, batch, _ = observations.shape
        space = self.workspace(actor_plan, critic_plan, self.shares(critic_plan, batch), g_plan)
        space.sums.fill(0)
        advice = learner.advice if objective.climbed else None
        block = Block(
            samples(observations, updates, batch, observation_size),
            samples(actions, updates, batch, action_size),
            target_samples(targets, critics.shape.members, updates, batch),
            NO_ACTIONS
            if advice is None
            else samples(advice, updates, batch, actor.shape.outputs + 1),
            updates,
            batch,
            learner.updates,
            address(outputs, critics.shape.members, updates, batch),
            space.sums_address,
        )
        adams = (
            describe_adam(learner.actor_optimizer, learner.actor),
            describe_adam(optimizer, network),
        )
        return Job(actor, critics, g, *adams, objective, block, WHOLE, space.scratch), space

    def fit_encoder(self, encoder: Any, optimizer: torch.optim.Optimizer, *steps: Tensor) -> None:
        """`steps` are observations, actions and their successors, each [U, batch, ...]."""
        (f_plan, f), (g_plan, g) = describe(encoder.f), describe(encoder.g)
        adams = (describe_adam(optimizer, each) for each in (encoder.f, encoder.g))
        updates, batch, _ = steps[0].shape
        sizes = f.shape.inputs, g.shape.inputs - f.shape.outputs, f.shape.inputs
        data = [
            samples(each, updates, batch, size) for each, size in zip(steps, sizes, strict=True)
        ]
        scratch = self.workspace(f_plan, g_plan, 2, owner="encoder").scratch
        compiled(fit_encoder)(f, g, *adams, *data, updates, batch, scratch)
        for network in encoder.f, encoder.g:
            count_steps(optimizer, network, updates)

    def shares(self, plan: Plan, batch: int) -> int:
        """Into how many shares to cut a batch. It sets the order of sums, so it reads no clock."""
        return max(1, min(self.most_shares, panels_in(batch), work(plan, batch) // LEAST_SHARE))


def work(network: Plan | Model, count: int) -> int:
    return network.shape.members * network.shape.parameters * count


def is_long(job: Job) -> bool:
    """Going forward and back is three products for each weight."""
    return 3 * work(job.critics, job.block.updates * job.block.batch) >= LEAST_THREADED_CALL


def objective_of(learner: Any) -> Objective:
    critics, bounds = learner.critics, len(learner.multipliers)
    return Objective(
        learner.critic_loss,
        learner.actor_loss,
        learner.actor_every,
        len(critics.weights) if learner.ascends == "mean" else 1,
        len(critics.weights) if learner.ascends == "each" else 1,
        address(learner.head.support, critics.layers[-1].outputs),
        bounds,
        describe(learner.cost_critics if bounds else critics)[1],
        address(learner.multipliers, bounds),
    )


def actor_turns(learner: Any, updates: int) -> int:
    done, every = learner.updates, learner.actor_every
    return (done + updates) // every - done // every


def count_steps(optimizer: torch.optim.Optimizer, network: Any, steps: int) -> None:
    optimizer.state[network.weights]["step"] += steps


def finish(learner: Any, updates: int, sums: list[float]) -> BlockLosses:
    """Count the steps that Adam took, and make means of the losses' sums."""
    turns = actor_turns(learner, updates)
    count_steps(learner.critic_optimizer, learner.critics, updates)
    count_steps(learner.actor_optimizer, learner.actor, turns)
    terms = [each / updates for each in sums[:ACTOR_LOSS]]
    weighted = zip(learner.critic_loss, terms, strict=True)
    critic_loss = sum(weight * term for weight, term in weighted if weight)
    return BlockLosses(critic_loss, sums[ACTOR_LOSS] / turns if turns else None, *terms[:3])
