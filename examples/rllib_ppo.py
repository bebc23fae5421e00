"""Ray RLlib's PPO learns to say words backwards: `python rllib_ppo.py [RUNNERS]`.

Each env runner is a process with a batched env of its own. On a Ray cluster, they spread over the machines.
"""

import sys

import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

from textgym.integrations import Encoder


class ActorCritic(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.actor = torch.nn.Sequential(Encoder(self.observation_space), torch.nn.Linear(64, self.action_space.n))
        self.critic = torch.nn.Sequential(Encoder(self.observation_space), torch.nn.Linear(64, 1))

    def _forward(self, batch, **keywords):
        return {"action_dist_inputs": self.actor(batch["obs"])}

    def compute_values(self, batch, embeddings=None):
        return self.critic(batch["obs"])[..., 0]


ray.init(include_dashboard=False)
algorithm = (
    PPOConfig()
    .environment("textgym:textgym/Reverse-v0", env_config={"vocab_size": 6, "max_prompt_length": 3, "max_length": 4})
    .env_runners(
        num_env_runners=int(sys.argv[1]) if sys.argv[1:] else 1,
        num_envs_per_env_runner=32,
        gym_env_vectorize_mode="vector_entry_point",
    )
    .rl_module(rl_module_spec=RLModuleSpec(ActorCritic))
    .training(
        lr=0.003,
        entropy_coeff=0.005,
        gamma=1.0,
        lambda_=0.9,
        train_batch_size_per_learner=1024,
        minibatch_size=256,
        num_epochs=4,
    )
    .debugging(seed=0)
    .build_algo()
)
returns = [algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(40)]
print(f"untrained: {returns[0]:.2f}\ntrained: {returns[-1]:.2f}")
algorithm.stop()
