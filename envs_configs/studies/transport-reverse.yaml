description: Does transport teach a new model to reverse words sooner than dense BLEU, at BLEU's best settings?
score: bleu
also: [chrf, length]
curves: [valid/bleu]
target: 50
settings:
  env: textgym/Reverse-v0
  policy: {name: seq2seq, width: 64, dropout: 0}
  objectives: {reinforce: {baseline: leave_one_out, discount: 0.8, discount_steps: false}}
  updates: 300
  lr: 0.004
  lr_schedule: {0.5: 1, 1: 0}
  word_bias_lr: null
  kl: 0
  decoding: {temperature: 0}
  select_by: bleu
  validate_every: 20
methods:
  Dense BLEU: {reward: {name: bleu, pay: dense}}
  Transport: {reward: transport}
