description: Train a pointer-generator on SciTLDR, or on data=FILE, by likelihood and then OTRL.
env: {id: textgym/Summarization-v0, held_out: 0.03, max_prompt_length: 120, vocab_size: 8000, max_length: 40}
policy: {name: pointer, width: 192, encoder_width: 128, attention: dot, cutoffs: [1000, 3000], dropout: 0.2}
pretrain:
  objectives: {likelihood: }
  epochs: 20
  batch_size: 64
  lr: 0.003
  lr_schedule: {0: 0.05, 0.03: 1, 0.3: 1, 1: 0}
  weight_decay: 0.1
  validate_every: null
objectives:
  likelihood: {weight: 0.3}
  transport: {weight: 0.1}
  self_critical: {weight: 1, centred: true}
epochs: 1.5
batch_size: 64
lr: 0.0004
lr_schedule: {0: 1, 1: 0}
clip: 1
kl: 0
by_length: true
decoding: {beam: 4, length_penalty: 1, no_repeat: 2, no_unknown: true}
select_by: rougeL
validate_every: 290
patience: 4
precision: auto
save_every: 60
report: true
