description: Train an attention LSTM on Multi30k, or on data=FILE, by likelihood and then on transport and BLEU.
env:
  id: textgym/Translation-v0
  held_out: 0.03
  reward: [{name: transport}, {name: bleu, pay: dense}]
policy: {name: seq2seq, width: 256, dropout: 0.3}
pretrain:
  objectives: {likelihood: }
  reward: bleu
  epochs: 5
  batch_size: 128
  lr: 0.003
  word_bias_lr: null
  lr_schedule: {0: 0.05, 0.08: 1, 0.5: 1, 1: 0}
  weight_decay: 0.1
  validate_every: null
objectives:
  reinforce: {baseline: leave_one_out}
updates: 150
batch_size: 128
lr: 0.0002
word_bias_lr: 0.01
lr_schedule: {0: 1, 1: 0}
clip: 1
kl: 0
by_length: true
decoding: {beam: 5, length_penalty: 1}
select_by: bleu
validate_every: 50
precision: auto
save_every: 60
report: true
