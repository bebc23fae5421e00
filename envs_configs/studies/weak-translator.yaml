description: How much does transport alone teach a weak Multi30k translator in 200 updates?
score: bleu
also: [chrf, length]
settings:
  env: textgym/Translation-v0
  reward: transport
  policy: {name: seq2seq, width: 128}
  pretrain:
    objectives: {likelihood: }
    reward: bleu
    updates: 180
    batch_size: 64
    samples_per_prompt: null
    lr: 0.003
    lr_schedule: 1
    by_length: true
  objectives: {reinforce: {baseline: leave_one_out}}
  updates: 200
  batch_size: 256
  samples_per_prompt: 8
  temperature: 0.5
  lr: 0.002
  lr_schedule: {0: 0.1, 0.1: 1, 1: 0}
  word_bias_lr: null
  kl: 0
  precision: auto
  decoding: {temperature: 0}
methods:
  Pretrained: {updates: 0}
  Transport: {}
