description: Teach the built-in prior to be positive, at a set distance from it.
env:
  id: textgym/PositiveSentence-v0
  reward: {name: sentiment, pay: dense}
policy: wikitext2
objectives:
  reinforce: {baseline: value, trace: 0.6}
updates: 1200
lr: 0.0002
word_bias_lr: 0.06
lr_schedule: {0: 1, 1: 0}
kl: 0.09
target_kl: 2.75
