"""An objective in one file: textgym --import examples/new_objective.py train 'objectives={best_of_n: }'"""

from typing import ClassVar

from torch import Tensor, nn

from textgym.agents.objectives import Objective, Rollout


class BestOfN(Objective):
    """The likelihood of the best of each prompt's samples."""

    name: ClassVar[str] = "best_of_n"

    def fewest_samples_per_prompt(self) -> int:
        return 2

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        returns = (rollout.samples.rewards + rollout.samples.bonuses).sum(1).view(-1, rollout.samples_per_prompt)
        log_probs = rollout.samples.log_probs.sum(1).view_as(returns)  # (prompts, N)
        return -log_probs.gather(1, returns.argmax(1, keepdim=True)).mean()
