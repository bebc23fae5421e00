description: Teach the built-in prior to write real words, by Q-learning on the rules plus its own log-probability.
env: textgym/SentenceCompletion-v0
policy: wikitext2
objectives:
  q_learning: {scale: 5, discount: 1}
updates: 400
lr: 0.0005
word_bias_lr: 0.01
lr_schedule: {0: 1, 1: 0}
kl: 0
