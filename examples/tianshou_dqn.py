"""Tianshou's DQN learns to say words backwards. Tianshou needs its own vector class, over single envs."""

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams

from textgym.integrations import Encoder


class WithoutInfo(gym.Wrapper):
    """Tianshou stores every info, and takes a key that only the last step has for missing data."""

    def step(self, action):
        return *self.env.step(action)[:4], {}


def make_env():
    return WithoutInfo(gym.make("textgym/Reverse-v0", vocab_size=6, max_prompt_length=3, max_length=4))


class Values(torch.nn.Module):
    def __init__(self, env):
        super().__init__()
        self.layers = torch.nn.Sequential(Encoder(env.observation_space), torch.nn.Linear(64, env.action_space.n))

    def forward(self, obs, state=None, info=None):
        return self.layers(obs), state


torch.manual_seed(0)
np.random.seed(0)  # noqa: NPY002 (Tianshou draws from this one)
env, envs, test_envs = make_env(), DummyVectorEnv([make_env] * 16), DummyVectorEnv([make_env] * 16)
envs.seed(0)
policy = DiscreteQLearningPolicy(model=Values(env), action_space=env.action_space, eps_training=0.3)
algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=0.003), gamma=1.0, target_update_freq=20)
collector = Collector(algorithm, envs, VectorReplayBuffer(20_000, 16), exploration_noise=True)
tester = Collector(algorithm, test_envs)

print(f"untrained: {tester.collect(n_episode=256, random=True, reset_before_collect=True).returns.mean():.2f}")
algorithm.run_training(
    OffPolicyTrainerParams(
        training_collector=collector,
        max_epochs=1,
        epoch_num_steps=12_000,
        collection_step_num_env_steps=32,
        update_step_num_gradient_steps_per_sample=1 / 32,
        batch_size=128,
        verbose=False,
        show_progress=False,
    )
)
print(f"trained: {tester.collect(n_episode=256, reset_before_collect=True).returns.mean():.2f}")
