"""Stable-Baselines3's own algorithms and policies learn to say words backwards: `python sb3_stock.py [ALGORITHM]`."""

import sys

from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy

from textgym.integrations.sb3 import TextVecEnv, WordFeatures

ON_POLICY = {"n_steps": 16, "batch_size": 256, "n_epochs": 4, "learning_rate": 0.003, "ent_coef": 0.03}
OFF_POLICY = {"train_freq": 1, "batch_size": 128, "learning_rate": 0.003, "target_update_interval": 500}
ALGORITHMS = {
    "PPO": (PPO, "MultiInputPolicy", ON_POLICY),
    "MaskablePPO": (MaskablePPO, "MultiInputPolicy", ON_POLICY),
    "RecurrentPPO": (RecurrentPPO, "MultiInputLstmPolicy", ON_POLICY),
    "A2C": (A2C, "MultiInputPolicy", {"n_steps": 4, "learning_rate": 0.001, "ent_coef": 0.01}),
    "DQN": (DQN, "MultiInputPolicy", OFF_POLICY | {"exploration_fraction": 0.5}),
}

algorithm, policy, settings = ALGORITHMS[sys.argv[1] if sys.argv[1:] else "PPO"]
networks = {"features_extractor_class": WordFeatures}
if algorithm is RecurrentPPO:
    networks["lstm_hidden_size"] = 32
envs = TextVecEnv("textgym/Reverse-v0", 32, vocab_size=6, max_prompt_length=3, max_length=4)
model = algorithm(policy, envs, policy_kwargs=networks, seed=0, **settings)
print(f"untrained: {evaluate_policy(model, envs, 256, deterministic=False)[0]:.2f}")
model.learn(20_000 if algorithm in (PPO, MaskablePPO, RecurrentPPO) else 40_000)
print(f"trained: {evaluate_policy(model, envs, 256)[0]:.2f}")
