description: REINFORCE at the rules paper's own settings, with which the prior collapses.
env:
  id: textgym/SentenceCompletion-v0
  reward: {name: validity, valid: 0.1, invalid: -0.1}
policy: wikitext2
objectives:
  reinforce: {baseline: mean, discount: 0.01}
updates: 30
batch_size: 5
lr: 0.01
kl: 0
