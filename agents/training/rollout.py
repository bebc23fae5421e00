"""What one update learns from. B episodes have N actions in all, and the longest has T."""

import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args

from torch import Tensor

from textgym.agents.generation.episodes import Episodes
from textgym.agents.generation.reshaping import Reshaping
from textgym.agents.generation.scoring import Scores, score
from textgym.agents.policies import Distribution, Padded, Policy, Prompts
from textgym.agents.policies.constraints import Bans
from textgym.agents.policies.layers.softmax_buffer import SoftmaxBuffer
from textgym.compiled import Array
from textgym.envs.recorder import Envs

Need = Literal["samples", "log_ratios", "greedy", "targets", "teacher_forced", "envs"]
"""A part of a `Rollout` that is collected only for an objective that asks."""


@dataclass(frozen=True)
class Samples(Episodes):
    """Sampled episodes, scored with a gradient."""

    distribution: Distribution
    """Before each of the N actions."""
    log_probs: Tensor
    """(B, T), with 0 after an episode's end."""
    old_log_probs: Tensor
    """The same when they were sampled, with no gradient."""
    bonuses: Tensor
    """(B, T): the entropy bonus less the KL penalty. Add them to `rewards`."""
    reshaping: Reshaping | None
    """The temperature, top-k and top-p that `log_probs` include."""


@dataclass(frozen=True)
class TeacherForced:
    """Given texts, scored with a gradient and with dropout."""

    completions: Padded
    distribution: Distribution
    """Before each of the N actions."""
    log_probs: Tensor
    """(B, T), with 0 after a text's end."""

    @staticmethod
    def of(policy: Policy, prompts: Prompts, texts: Padded, inputs: Padded | None = None) -> TeacherForced:
        """The policy reads `inputs`, if they are given, in place of the texts."""
        return TeacherForced(texts, *score(policy, prompts, texts, inputs=inputs, dropout=True)[:2])


@dataclass
class Rollout:
    """`samples` and the fields after it are there if an objective's `needs` names them."""

    policy: Policy
    progress: float
    """The share of the run that is over."""
    usual_words: float
    """In an average batch's references. A batch's own count would weigh short texts' words more."""
    samples_per_prompt: int = 1
    """Each prompt has this many adjacent rows."""
    kl: float | None = None
    """Of the samples from the prior, if it was measured."""
    prepared: dict[str, Any] = field(default_factory=dict)
    """What each objective's `prepare` gave, by its name."""
    examples: Array = field(init=False)
    prompts: Prompts = field(init=False)

    samples: Samples = field(init=False)
    """An episode sampled in each env."""
    log_ratios: Tensor = field(init=False)
    """(B, T): log policy - log prior at the sampled actions."""
    greedy: Episodes = field(init=False)
    """An episode of the likeliest actions in each env."""
    targets: Padded = field(init=False)
    """The actions that say one reference of each example."""
    teacher_forced: TeacherForced = field(init=False)
    """Of the targets."""
    envs: Envs = field(init=False)
    """For an objective that plays the `examples` its own way, in `prepare`."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            advice = f" Add {name!r} to the objective's `needs`." * (name in get_args(Need))
            raise AttributeError(f"The rollout has no {name}.{advice}")


def scored(
    policy: Policy, episodes: Episodes, reshaping: Reshaping | None = None, buffer: SoftmaxBuffer | None = None
) -> Scores:
    """Under the episodes' constraint. `buffer` is the one that they were sampled into."""
    actions, constraint = episodes.completions, episodes.constraint
    if buffer is None or buffer.is_empty() or not isinstance(constraint, Bans):
        return score(policy, episodes.prompts, actions, constraint, reshaping)
    unmasked, allowed = policy.forward(episodes.prompts, actions), constraint.allowed()
    as_drawn = actions.mask.nonzero()[:, 1].argsort(stable=True)
    log_probs = unmasked.select(as_drawn).masked(allowed).buffered(buffer).log_prob(actions.flat[as_drawn])
    return Scores(unmasked.masked(allowed), spread := actions.spread(log_probs[as_drawn.argsort()]), spread)


def rescored(rollout: Rollout) -> Rollout:
    """The same samples and targets, as the policy's present weights see them."""
    new = copy.copy(rollout)
    if hasattr(rollout, "samples"):
        distribution, log_probs, _ = scored(rollout.policy, rollout.samples, rollout.samples.reshaping)
        new.samples = replace(rollout.samples, distribution=distribution, log_probs=log_probs)
    if hasattr(rollout, "teacher_forced"):
        new.teacher_forced = TeacherForced.of(rollout.policy, rollout.prompts, rollout.targets)
    return new
