description: Teach the built-in prior to write real words, by PPO.
env: textgym/SentenceCompletion-v0
policy: wikitext2
objectives:
  ppo: {passes: 2, trace: 0.9}
updates: 250
lr: 0.0005
word_bias_lr: 0.01
lr_schedule: {0: 1, 1: 0}
kl: 0.2
