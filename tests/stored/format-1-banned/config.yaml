env:
  data:
    train:
    - prompt: The cat didn't eat, at 5:30 (today).
      references: '"Cat" didn''t eat, sadly.'
    - prompt: The dog didn't eat, at 5:30 (today).
      references: '"Dog" didn''t eat, sadly.'
    - prompt: The owl didn't eat, at 5:30 (today).
      references: '"Owl" didn''t eat, sadly.'
    - prompt: The fox didn't eat, at 5:30 (today).
      references: '"Fox" didn''t eat, sadly.'
    valid:
    - prompt: The hen didn't eat, at 5:30 (today).
      references: '"Hen" didn''t eat, sadly.'
    - prompt: The eel didn't eat, at 5:30 (today).
      references: '"Eel" didn''t eat, sadly.'
  reward:
  - name: rouge1
    weight: 1.0
    pay: final
    gamma: 1.0
    label: null
  - name: chrf
    weight: 1.0
    pay: final
    gamma: 1.0
    label: null
    order: 6
    beta: 2.0
  - name: long
    weight: 0.01
    pay: dense
    gamma: 1.0
    label: null
  max_prompt_length: 16
  keep: first
  max_length: 12
  stop_words: []
  banned:
  - ','
  - eat
  abstractor: null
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
  tokenized: false
  lowercase: false
  vocab_size: null
  min_count: 1
  shared_vocabulary: true
  copying: false
  characters: false
  sentences: null
  aligned: false
  opening: null
policy:
  name: lstm
  width: 8
  layers: 1
  cutoffs:
  - 2000
  - 10000
  dropout: 0.0
  separator: true
objectives:
  reinforce:
    weight: 1.0
    baseline: value
    discount: 1.0
    discount_steps: true
    trace: 1.0
seed: 0
batch_size: 8
samples_per_prompt: null
lr: 0.03
lr_schedule: 1.0
word_bias_lr: null
head_lr: 0.003
weight_decay: 0.0
clip: null
kl: 0.0
target_kl: null
entropy: 0.0
validate_every: 10
select_by: null
patience: null
decoding:
  temperature: 0.0
  top_k: null
  top_p: null
  beam: null
  length_penalty: 0.0
  coverage_penalty: 0.0
  min_length: 0
  no_repeat: null
  no_unknown: false
  select: null
  max_length: null
by_length: false
device: auto
precision: float32
updates: 30
