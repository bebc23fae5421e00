description: Train an attention captioner on Flickr8k, or on data=FILE images=FOLDER, by likelihood and then OTRL.
env: {id: textgym/ImageCaptioning-v0, held_out: 0.03}
policy: {name: captioner, width: 320, dropout: 0.4}
pretrain:
  objectives: {likelihood: }
  epochs: 10
  batch_size: 128
  lr: 0.003
  lr_schedule: {0: 0.05, 0.03: 1, 0.3: 1, 1: 0}
  weight_decay: 0.2
  patience: null
objectives:
  transport: {weight: 0.1}
  self_critical: {weight: 1, centred: true}
epochs: 4
batch_size: 128
lr: 0.0003
lr_schedule: {0: 1, 1: 0}
clip: 1
kl: 0
by_length: true
decoding: {beam: 3, no_unknown: true}
select_by: cider
patience: 4
precision: auto
save_every: 60
report: true
