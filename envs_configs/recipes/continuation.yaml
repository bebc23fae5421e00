description: Teach the built-in prior to continue WikiText-2's sentences, with BLEU and dense transport.
env: textgym/Continuation-v0
policy: wikitext2
objectives:
  reinforce: {baseline: value}
updates: 500
lr: 0.0005
word_bias_lr: 0.005
lr_schedule: {0: 1, 1: 0}
kl: 0.01
