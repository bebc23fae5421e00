"""SB3's PPO with textgym's policy, beside its stock policy of the same width: `python benchmarks/sb3.py`."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from timing import print_header, print_row, seconds_each

from textgym.integrations.sb3 import TextVecEnv, from_prior

ID, ENVS = "textgym:textgym/PositiveSentence-v0", 64


def rollout_and_update(model):
    steps = model.n_steps * ENVS
    return lambda: model.learn(steps, reset_num_timesteps=False) and steps


def main():
    print_header("µs a step")
    for epochs, batch_size in ((1, 1024), (2, 512), (4, 256)):
        shared = {"n_steps": 32, "batch_size": batch_size, "n_epochs": epochs, "learning_rate": 1e-4, "seed": 0}
        ours = PPO(**from_prior(TextVecEnv(ID, ENVS), kl=0.08), **shared)
        stock_envs = make_vec_env(ID, ENVS, env_kwargs={"render_mode": None})
        stock = PPO("MultiInputPolicy", stock_envs, policy_kwargs={"net_arch": [200, 200]}, **shared)
        times = seconds_each(rollout_and_update(ours), rollout_and_update(stock), rounds=3)
        print_row(f"PPO, {epochs} epochs in minibatches of {batch_size}", "MultiInputPolicy", *times)


if __name__ == "__main__":
    main()
