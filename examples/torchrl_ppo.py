"""TorchRL's PPO loss learns to say words backwards, on the batched env."""

import gymnasium as gym
import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import ExplorationType, GymWrapper, set_exploration_type
from torchrl.modules import ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from textgym.integrations import Encoder

torch.manual_seed(0)
task = {"vocab_size": 6, "max_prompt_length": 3, "max_length": 4}
envs = gym.make_vec("textgym/Reverse-v0", 32, autoreset_mode="Disabled", **task)  # TorchRL resets the rows itself
env, keys = GymWrapper(envs, categorical_action_encoding=True), list(envs.single_observation_space)
env.set_seed(0)


class Network(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.layers = torch.nn.Sequential(Encoder(envs.single_observation_space), torch.nn.Linear(64, outputs))

    def forward(self, *parts):
        return self.layers(dict(zip(keys, parts, strict=True)))


@torch.no_grad()
def play(steps):
    with set_exploration_type(ExplorationType.RANDOM):
        return env.rollout(steps, actor, break_when_any_done=False)


def mean_return():
    after = play(64)["next"]
    will_end = after["done"].flip(1).cumsum(1).flip(1) > 0
    return after["reward"][will_end].sum() / after["done"].sum()


logits = TensorDictModule(Network(envs.single_action_space.n), keys, ["logits"])
actor = ProbabilisticActor(logits, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True)
critic = TensorDictModule(Network(1), keys, ["state_value"])
advantage = GAE(gamma=1, lmbda=0.9, value_network=critic, deactivate_vmap=True)
loss = ClipPPOLoss(actor, critic, normalize_advantage=True)
optimizer = torch.optim.Adam(loss.parameters(), 0.003)

print(f"untrained: {mean_return():.2f}")
for _ in range(40):
    batch = advantage(play(16)).reshape(-1).detach()
    for _ in range(4):
        losses = loss(batch)
        optimizer.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
        optimizer.step()
print(f"trained: {mean_return():.2f}")
