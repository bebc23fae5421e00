description: Train a pointer-generator on E2E, or on data=FILE, by likelihood and then OTRL.
env: {id: textgym/DataToText-v0, held_out: 0.03}
policy: {name: pointer, width: 192, encoder_width: 96, attention: dot, cutoffs: [400], dropout: 0.2}
pretrain:
  objectives: {likelihood: }
  epochs: 5
  batch_size: 128
  lr: 0.003
  lr_schedule: {0: 0.05, 0.03: 1, 0.3: 1, 1: 0}
  weight_decay: 0.1
  patience: null
  validate_every: null
objectives:
  likelihood: {weight: {0: 0.9, 0.4: 0.7}}
  transport: {weight: 0.1}
  self_critical: {weight: {0: 0, 0.4: 0.2}}
epochs: 1
batch_size: 128
lr: 0.0005
lr_schedule: {0: 1, 1: 0}
clip: 1
kl: 0
by_length: true
decoding: {beam: 5, length_penalty: 1}
select_by: bleu
validate_every: 110
patience: 4
precision: auto
save_every: 60
report: true
