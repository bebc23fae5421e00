name: sentence-completion
env:
  data: reverse
  reward:
  - name: rougeL
    weight: 1.0
    pay: dense
    gamma: 1.0
    label: null
    form: f1
  max_prompt_length: 8
  keep: last
  max_length: 12
  stop_words: []
  banned: []
  images: null
  encoder: null
  grid: 4
  features: null
  split: train
  held_out: 0.0
  columns:
    prompt: prompt
    references: null
  group_by: null
  tokenized: true
  lowercase: false
  vocab_size: null
  min_count: 1
  shared_vocabulary: true
  copying: false
  opening: null
policy:
  name: seq2seq
  width: 6
  cutoffs:
  - 1000
  - 5000
  dropout: 0.2
  encoder_width: null
  attention: dot
  coverage: false
objectives:
  reinforce:
    weight: 1.0
    baseline: value
    discount: 1.0
    discount_steps: true
    trace: 0.9
seed: 0
batch_size: 8
samples_per_prompt: null
lr: 0.0005
lr_schedule:
  0.0: 1.0
  1.0: 0.0
word_bias_lr: 0.01
head_lr: 0.003
weight_decay: 0.0
clip: null
kl: 0.1
target_kl: null
entropy: 0.0
validate_every: 2
select_by: null
patience: null
decoding:
  temperature: 1.0
  top_k: null
  top_p: null
  beam: null
  length_penalty: 0.0
  coverage_penalty: 0.0
  min_length: 0
  no_repeat: null
  no_unknown: false
  max_length: null
by_length: false
device: auto
precision: float32
updates: 4
report: false
save_every: 30
tensorboard: false
started_with:
  env: textgym/Reverse-v0
  policy:
    name: seq2seq
    width: 6
  updates: 4
  batch_size: 8
  validate_every: 2
  kl: 0.1
