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
  - name: rougeL
    weight: 1.0
    pay: final
    gamma: 1.0
    label: null
    form: f1
  max_prompt_length: 16
  keep: first
  max_length: 12
  stop_words: []
  banned:
  - eat
  - didn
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
  lowercase: true
  vocab_size: 30000
  min_count: 5
  shared_vocabulary: true
  copying: true
  characters: false
  sentences: null
  aligned: false
  opening: null
policy:
  name: pointer
  width: 8
  cutoffs:
  - 1000
  - 5000
  dropout: 0.2
  encoder_width: null
  attention: additive
  coverage: true
  selector: false
objectives:
  likelihood:
    weight:
      0.4: 0.9
      1.0: 0.7
  transport:
    weight: 0.1
    tau: 0.5
    beta: 0.5
    iterations: 50
  self_critical:
    weight:
      0.4: 0.0
      1.0: 0.2
    centred: false
seed: 0
batch_size: 4
samples_per_prompt: null
lr: 0.02
lr_schedule: 1.0
word_bias_lr: null
head_lr: 0.003
weight_decay: 0.0
clip: null
kl: 0.0
target_kl: null
entropy: 0.0
validate_every: null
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
  select: null
  max_length: null
by_length: false
device: auto
precision: float32
updates: 12
