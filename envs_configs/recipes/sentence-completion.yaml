description: Teach the built-in prior to write real words, by REINFORCE.
env: textgym/SentenceCompletion-v0
policy: wikitext2
objectives:
  reinforce: {baseline: value, trace: 0.9}
updates: 400
lr: 0.0005
word_bias_lr: 0.01
lr_schedule: {0: 1, 1: 0}
kl: 0.2
