description: Teach the built-in prior to write real words, by GRPO.
env: textgym/SentenceCompletion-v0
policy: wikitext2
objectives: {grpo: }
samples_per_prompt: 8
updates: 400
lr: 0.0005
word_bias_lr: 0.015
lr_schedule: {0: 1, 1: 0}
kl: 0.2
