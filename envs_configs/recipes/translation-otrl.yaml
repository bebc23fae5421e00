description: Train an attention LSTM on Multi30k, or on data=FILE, by likelihood and then OTRL.
env: {id: textgym/Translation-v0, held_out: 0.03}
policy: {name: seq2seq, width: 256, dropout: 0.3}
pretrain:
  objectives: {likelihood: }
  epochs: 14
  batch_size: 128
  lr: 0.003
  lr_schedule: {0: 0.05, 0.03: 1, 0.3: 1, 1: 0}
  weight_decay: 0.1
  patience: null
  validate_every: null
objectives:
  likelihood: {weight: 0.3}
  transport: {weight: 0.1}
  self_critical: {weight: 1, centred: true}
epochs: 3
batch_size: 64
lr: 0.0003
lr_schedule: {0: 1, 1: 0}
clip: 1
kl: 0
by_length: true
decoding: {beam: 5, length_penalty: 1}
select_by: bleu
validate_every: 227
patience: 6
precision: auto
save_every: 60
report: true
